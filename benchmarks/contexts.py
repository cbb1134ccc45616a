"""Language models: how few calls find an answer's sources, and how fast the calls are.

python benchmarks/contexts.py SHARED --recorded         the three recorded contexts, with no model
python benchmarks/contexts.py SHARED --live FOLDER      ten HotpotQA contexts; FOLDER keeps every call
python benchmarks/contexts.py SHARED --rate             the oracle's rate over a bare batched loop's

Our drawn R² at 32 calls is set against a cross-validated lasso's at 128, on the same fresh uniform masks.
"""

import argparse
import json
import time
from itertools import accumulate, batched
from pathlib import Path

import numpy as np
import torch
import transformers
from sklearn.linear_model import LassoCV

import sparse_mobius as sm
from mobius_models import Options, Oracle, as_classifier
from sparse_mobius.drawn import draw
from sparse_mobius.scores import r_squared

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXTS, SENTENCES = 10, (18, 20)
OUR_CALLS, LASSO_CALLS, TEST_MASKS = 32, 128, 48
REVIEW_PROMPT = "Review: {text}\nIs this review positive or negative? Answer with one word."


def rows(path):
    return [json.loads(line) for line in path.open(encoding="utf-8")]


def trimmed(row):
    """The paragraphs that hold the evidence, and as many of the others as fit in 20 sentences."""
    evidence = {title for title, _ in row["supporting"]}
    kept, count = set(), 0
    for paragraph in sorted(row["paragraphs"], key=lambda each: each["title"] not in evidence):
        if paragraph["title"] in evidence or count + len(paragraph["sentences"]) <= SENTENCES[1]:
            kept.add(paragraph["title"])
            count += len(paragraph["sentences"])
    sentences = (s.strip() for each in row["paragraphs"] if each["title"] in kept for s in each["sentences"])
    return [sentence for sentence in sentences if sentence]


def contexts(data):
    """The ten with the fewest characters, which are the cheapest to call, and their places in the file."""
    long_enough = [e for e in enumerate(rows(data / "hotpotqa.jsonl")) if len(trimmed(e[1])) >= SENTENCES[0]]
    return sorted(long_enough, key=lambda entry: len(" ".join(trimmed(entry[1]))))[:CONTEXTS]


def reader(model, tokenizer, row, paid=None, bfloat16=False):
    sentences = trimmed(row)
    ends = accumulate(len(sentence) + 1 for sentence in sentences)
    spans = [(end - 1 - len(sentence), end - 1) for sentence, end in zip(sentences, ends, strict=True)]
    options = Options(prompt="Context: {text}\n\nQuestion: " + row["question"])
    classifier = as_classifier(model, tokenizer, options).answering(row["answer"])
    if bfloat16:
        mask = classifier.mask
        classifier.mask = lambda *given: mask(*given).rough()
    return Oracle(classifier, " ".join(sentences), features=spans, paid=paid)


def load(name, auto=transformers.AutoModelForCausalLM):
    return auto.from_pretrained(name, dtype=torch.float32), transformers.AutoTokenizer.from_pretrained(name)


def lasso_scores(masks, values, test_masks, test_values):
    fits = (LassoCV(cv=5).fit(masks[:calls], values[:calls]) for calls in (OUR_CALLS, LASSO_CALLS))
    return [r_squared(test_values, fit.predict(test_masks)) for fit in fits]


def recorded(path):
    """No call can be chosen here, so ours are the two ends and 30 uniform ones."""
    game = np.load(path)
    test, n = (game["test_masks"], game["test_values"]), len(game["features"])
    masks = np.vstack([np.zeros(n), np.ones(n), game["train_masks"][: OUR_CALLS - 2]]).astype(bool)
    values = np.r_[game["ends"], game["train_values"][: OUR_CALLS - 2]]
    calls = sm.Calls(n, np.packbits(masks, axis=1), values)
    spectrum = sm.fit(masks, values, positions=np.arange(n))
    drawn = draw(sm.Recovery(spectrum, np.nan, False, "bayes", "", calls, np.full(OUR_CALLS, np.nan)))
    return [
        *lasso_scores(game["train_masks"], game["train_values"], *test),
        r_squared(test[1], drawn(test[0])),
    ]


class Kept:
    """An oracle whose repeats are read from the kept calls too, so that a second run is the first again."""

    def __init__(self, oracle):
        self.oracle = oracle

    def ask(self, masks, **_):
        return self.oracle.ask(masks)


def live(model, tokenizer, index, row, folder, auto, bfloat16):
    path, paid = folder / f"hotpotqa_{index}.npz", {}
    if path.exists():
        with np.load(path) as kept:
            paid = dict(zip(map(bytes, kept["keys"]), kept["outputs"], strict=True))
    try:
        f = reader(model, tokenizer, row, paid, bfloat16)
        masks = np.random.default_rng(index).random((LASSO_CALLS + TEST_MASKS, f.n)) < 0.5
        kept = Kept(f)
        values, test = kept.ask(masks)[0], masks[LASSO_CALLS:]
        scores = lasso_scores(masks, values, test, values[LASSO_CALLS:])
        for budget in (OUR_CALLS, "auto")[: 1 + auto]:
            recovery = sm.recover(
                kept, f.n, sm.Request(budget=budget), positions=f.positions, near_input=True
            )
            scores.append(r_squared(values[LASSO_CALLS:], draw(recovery)(test)))
        return scores + [recovery.queries] * auto
    finally:
        np.savez(path, keys=np.array([list(key) for key in paid], np.uint8), outputs=list(paid.values()))


def show(results):
    names = ("lasso at 32", "lasso at 128", "drawn at 32", "drawn, default", "default's calls")
    print(f"{'':12}", *(f"{name:>15}" for name in names))
    table = []
    for name, scores in results:
        table.append(scores)
        print(f"{name:12}", *(f"{score:15.3g}" for score in scores), flush=True)
    for name, average in (("mean", np.mean), ("median", np.median)):
        print(f"{name:12}", *(f"{score:15.3g}" for score in average(table, axis=0)))


def rate(name, f, model, calls, clock, reply=()):
    """The bare loop has its tensors ready, in batches of like length. It reads the fewest logits it can."""
    masks = np.random.default_rng(0).random((calls, f.n)) < 0.5
    prompts = sorted(
        (f.masked.classifier.tokens(text) + reply[:-1] for text in f.masked.strings(masks)), key=len
    )
    batches = []
    for batch in batched(prompts, max(2048 // len(prompts[-1]), 1), strict=False):
        ids = torch.tensor([(-1,) * (len(batch[-1]) - len(prompt)) + prompt for prompt in batch])
        last = {"logits_to_keep": max(len(reply), 1)}
        if model.config.is_encoder_decoder:
            last = {"decoder_input_ids": ids.new_zeros(len(ids), 1)}
        batches.append({"input_ids": ids.clamp(0), "attention_mask": ids >= 0, "use_cache": False, **last})

    start = clock()
    with torch.inference_mode():
        for batch in batches:
            model(**batch).logits.log_softmax(-1)
    middle = clock()
    f(masks)
    bare, ours = middle - start, clock() - middle
    print(f"{name:24}{calls / ours:8.1f} calls/s, {bare / ours:5.0%} of the bare loop's rate", flush=True)


def rates(data, clock):
    review = min((row["text"] for row in rows(data / "imdb.jsonl")), key=lambda t: abs(len(t.split()) - 60))
    options = Options(("negative", "positive"), prompt=REVIEW_PROMPT)
    model, tokenizer = load("google/flan-t5-small", transformers.AutoModelForSeq2SeqLM)
    rate("flan-t5-small, labels", Oracle(as_classifier(model, tokenizer, options), review), model, 128, clock)
    model, tokenizer = load(MODEL)
    rate("SmolLM2, labels", Oracle(as_classifier(model, tokenizer, options), review), model, 32, clock)
    row = contexts(data)[0][1]
    answer = tuple(tokenizer(row["answer"])["input_ids"])
    rate("SmolLM2, an answer", reader(model, tokenizer, row), model, 12, clock, answer)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and games/")
    parser.add_argument("--recorded", action="store_true")
    parser.add_argument("--live", type=Path, metavar="FOLDER")
    parser.add_argument("--no-default", action="store_true", help="with --live, leave out the default budget")
    parser.add_argument(
        "--bfloat16", action="store_true", help="with --live, make every new call a rough one"
    )
    parser.add_argument("--first", type=int, default=CONTEXTS, help="with --live, so many contexts only")
    parser.add_argument("--rate", action="store_true")
    parser.add_argument(
        "--cpu-time", action="store_true", help="with --rate, count CPU time, not the clock's"
    )
    args = parser.parse_args()
    if args.recorded:
        show((path.stem, recorded(path)) for path in sorted(args.shared.glob("games/context_*.npz")))
    if args.live:
        args.live.mkdir(parents=True, exist_ok=True)
        model = load(MODEL)
        show(
            (f"row {index}", live(*model, index, row, args.live, not args.no_default, args.bfloat16))
            for index, row in contexts(args.shared / "data")[: args.first]
        )
    if args.rate:
        rates(args.shared / "data", time.process_time if args.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
