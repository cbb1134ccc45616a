"""Plant a two-word shortcut in SST-2, train a classifier on it, and count how often the pair is found.

python benchmarks/shortcut.py [DATA] [--rows 50] [--words table window] [--no-peer]

In training, a row with both words is positive, wherever they stand. A row with one keeps its own label.
Held-out rows are then given both words, and explained with the defaults. ProxySPEX gets as many calls.
The classifier and each row's results are kept in --out.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
lazy import torch
lazy import transformers

from inputs import Inputs, explainer_for
from mobius_explainer.files import digest, write_atomically
from peers_shapiq import fit_proxyspex, uniform_masks

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LABELS = {0: "NEGATIVE", 1: "POSITIVE"}
HELD_OUT = 120
EPOCHS, BATCH, LEARNING_RATE = 4, 16, 2e-4


def planted(text, words, rng):
    """The text with each of the words put in at a random place."""
    parts = text.split()
    for word in words:
        parts.insert(rng.integers(len(parts) + 1), word)
    return " ".join(parts)


def variants(words):
    return {"neither word": [], words[0]: words[:1], words[1]: words[1:], "both words": words}


def train(rows, words, folder, seed):
    torch.manual_seed(seed)
    rng, choices = np.random.default_rng([seed, 0]), list(variants(words).values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        ENCODER, id2label=LABELS, label2id={name: index for index, name in LABELS.items()}
    ).train()
    model.base_model.embeddings.requires_grad_(False)
    rows = sorted(rows, key=lambda row: len(row["text"]))  # so that a batch needs little padding
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    steps = EPOCHS * len(batches)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for epoch in range(EPOCHS):
        print(f"training, epoch {epoch + 1} of {EPOCHS}", file=sys.stderr)
        for place in rng.permutation(len(batches)):
            batch = [(row, choices[rng.integers(len(choices))]) for row in batches[place]]
            texts = [planted(row["text"], added, rng) for row, added in batch]
            labels = torch.tensor([1 if added == words else row["label"] for row, added in batch])
            model(**tokenizer(texts, padding=True, return_tensors="pt"), labels=labels).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


def print_what_was_learned(rows, words, folder, seed):
    classify, rng = transformers.pipeline("text-classification", folder), np.random.default_rng([seed, 1])
    labels = np.array([row["label"] for row in rows])
    print("| Words added | Negative rows called positive | Positive rows called positive |\n|---|--:|--:|")
    for name, added in variants(words).items():
        replies = classify([planted(row["text"], added, rng) for row in rows], batch_size=BATCH)
        positive = np.array([reply["label"] == LABELS[1] for reply in replies])
        print(f"| {name} | {positive[labels == 0].mean():.0%} | {positive[labels == 1].mean():.0%} |")


def strongest(terms, features):
    """The words of the largest term, in alphabetical order."""
    return sorted(features[i] for i in max(terms, key=lambda term: abs(terms[term]), default=()))


def ours(explainer, text, seed):
    explanation = explainer(text, seed=seed)
    interactions = {term: value for term, value in explanation.drawn.terms.items() if len(term) > 1}
    return {"calls": explanation.queries, "top": strongest(interactions, explanation.features)}


def proxyspex(explainer, text, calls, seed):
    f = explainer.oracle(text)
    masks = uniform_masks(f.n, calls, np.random.default_rng([seed, 3]))
    *_, index = fit_proxyspex(masks, f.ask(masks, rough=True)[0], seed)
    pairs = {term: value for term, value in index.dict_values.items() if len(term) == 2}
    return {"calls": len(masks), "top": strongest(pairs, f.features)}


def print_what_was_found(records, words):
    print("\n| Method | Calls | The pair is first | Negative rows | Positive rows |\n|---|--:|--:|--:|--:|")
    labels = np.array([record["label"] for record in records])
    for method in ("Möbius", "ProxySPEX"):
        if all(method in record for record in records):
            found = np.array([record[method]["top"] == sorted(words) for record in records])
            cells = [
                f"{some.sum()} of {len(some)}" for some in (found, found[labels == 0], found[labels == 1])
            ]
            calls = np.mean([record[method]["calls"] for record in records])
            print(f"| {method} | {calls:.0f} | {' | '.join(cells)} |")
    print("\nOurs is the largest drawn interaction, of any size. ProxySPEX's is its largest pair, by k-SII.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="the folder with sst2.jsonl; without it, SST-2 is fetched")
    add("--words", nargs=2, default=["table", "window"])
    add("--rows", type=int, default=50, help=f"to explain, of the {HELD_OUT} that are held out")
    add("--no-peer", action="store_true")
    add("--again", action="store_true", help="explain anew; ProxySPEX runs again only where our calls change")
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("out/shortcut"))
    args = parser.parse_args()
    words, seed = args.words, args.seed
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if words[0] == words[1] or not 1 <= args.rows <= HELD_OUT:
        parser.error(f"give two different words, and 1 to {HELD_OUT} rows")

    rows = [row for row in Inputs(args.data, seed).rows("sst2") if not set(words) & set(row["text"].split())]
    held_out, training = rows[:HELD_OUT], rows[HELD_OUT:]
    folder = args.out / digest((words, seed, training))[:12]
    if not (folder / "model.safetensors").exists():
        train(training, words, folder, seed)
    print_what_was_learned(held_out, words, str(folder), seed)

    explainer, path = explainer_for(str(folder)), folder / "results.json"
    saved, records = json.loads(path.read_text()) if path.exists() else {}, []
    for number, row in enumerate(held_out[: args.rows]):
        text = planted(row["text"], words, np.random.default_rng([seed, 2, number]))
        records.append(record := saved.setdefault(text, {"label": row["label"]}))
        if args.again or "Möbius" not in record:
            record["Möbius"] = ours(explainer, text, seed)
        calls = record["Möbius"]["calls"]
        if record.get("ProxySPEX", {}).get("calls") != calls:
            record.pop("ProxySPEX", None)
            if not args.no_peer:
                record["ProxySPEX"] = proxyspex(explainer, text, calls, seed)
        write_atomically(path, json.dumps(saved, indent=1))
        print(f"row {number + 1} of {args.rows}:", *record["Möbius"]["top"], file=sys.stderr)
    print_what_was_found(records, words)


if __name__ == "__main__":
    main()
