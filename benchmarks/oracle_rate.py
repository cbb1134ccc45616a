"""Each oracle's rate, in full and rough precision, against a bare loop of its model; a large photo's cost.

python benchmarks/oracle_rate.py SHARED [--only NAME ...] [--repeats 3] [--cpu-time]
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mobius_explainer import MobiusExplainer

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RESNET = "microsoft/resnet-50"
PICTURE = "images/dog_and_cat_bull_mastiff_tiger_cat.png"


def rows(path):
    return [json.loads(line) for line in path.open(encoding="utf-8")]


def review(data):
    return min((row["text"] for row in rows(data / "imdb.jsonl")), key=lambda t: abs(len(t.split()) - 60))


def premise_and_hypothesis(data):
    first = rows(data / "nli.jsonl")[0]
    return first["premise"], first["hypothesis"]


def by_name(name, x, calls, **options):
    """The bare loop is given the tensors that the oracle made, in their plain memory order."""
    f = MobiusExplainer(name, device="cpu", **options).oracle(x)
    masks, batches = uniform(f, calls), []
    calls_of(f.masked, masks)  # the first calls also check the shortcuts
    record = f.module.register_forward_pre_hook(lambda _, *given: batches.append(given), with_kwargs=True)
    calls_of(f.masked, masks)
    record.remove()
    batches = [([tensor.contiguous() for tensor in args], kwargs) for args, kwargs in batches]

    @torch.inference_mode()
    def bare():
        return [f.module(*args, **kwargs).logits for args, kwargs in batches]

    return f, masks, bare


def by_callable(function, x, calls):
    f = MobiusExplainer(function).oracle(x)
    masks, size = uniform(f, calls), f.masked.inputs.batch_size
    batches = [f.masked.inputs(masks[start : start + size]) for start in range(0, calls, size)]
    return f, masks, lambda: [function(batch) for batch in batches]


def calls_of(masked, masks):
    """Past the oracle's memory of what it has asked."""
    return masked.outputs(masks, lambda *_: None)


def uniform(f, calls):
    return np.random.default_rng(0).random((calls, f.n)) < 0.5


def tfidf(data):
    reviews = rows(data / "imdb.jsonl")
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    return model.fit([row["text"] for row in reviews], [row["label"] for row in reviews]).predict_proba


def resnet_function():
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(RESNET)
    processor = AutoImageProcessor.from_pretrained(RESNET)
    return torch.inference_mode()(lambda images: model(**processor(images, return_tensors="pt")).logits)


CASES = {
    "distilbert": lambda data: by_name(DISTILBERT, review(data), 52),
    "distilbert-drop": lambda data: by_name(DISTILBERT, review(data), 96, hide="drop"),
    "minilm-pair": lambda data: by_name(
        "cross-encoder/ms-marco-MiniLM-L6-v2", premise_and_hypothesis(data), 256
    ),
    "bart-zero-shot": lambda data: by_name(
        "facebook/bart-large-mnli", premise_and_hypothesis(data)[0], 12, candidate_labels=["work", "sport"]
    ),
    "tfidf-callable": lambda data: by_callable(tfidf(data), review(data), 4096),
    "resnet": lambda data: by_name(RESNET, data / PICTURE, 32),
    "resnet-callable": lambda data: by_callable(resnet_function(), data / PICTURE, 32),
    "vit": lambda data: by_name("google/vit-base-patch16-224", data / PICTURE, 16),
}


def best_seconds(jobs, repeats, clock):
    """The jobs take turns, so that a busy spell slows them alike."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, job in np.ndindex(seconds.shape):
        start = clock()
        jobs[job]()
        seconds[repeat, job] = clock() - start
    return seconds.min(0)


def report_rate(name, data, repeats, clock):
    f, masks, bare = CASES[name](data)
    jobs, rough = [bare, partial(calls_of, f.masked, masks)], f.masked.rough()
    jobs += [] if rough is f.masked else [partial(calls_of, rough, masks)]
    theirs, ours, *rounded = best_seconds(jobs, repeats, clock)
    line = f"{name:<16} {len(masks) / ours:9.1f} calls/s   {theirs / ours:4.2f} times a bare loop"
    if rounded:
        full, values = (f.readout(calls_of(each, masks)) for each in (f.masked, rough))
        error = np.mean((values - full) ** 2) / full.var()
        line += f"   rough: {theirs / rounded[0]:4.2f} times, with an error of {error:.3%} of the variance"
    print(line, flush=True)


def report_photo(data, repeats, clock):
    """Once the oracle is made, a call costs the same whatever the photo's size."""
    explainer = MobiusExplainer(RESNET, device="cpu")
    with TemporaryDirectory() as folder:
        small, large = Path(folder, "small.jpg"), Path(folder, "large.jpg")
        sideways = Image.Exif()
        sideways[0x0112] = 6
        for path, (width, height) in (small, (400, 300)), (large, (4000, 3000)):
            picture = np.array(Image.open(data / PICTURE).convert("RGB").resize((width, height)))
            grain = np.random.default_rng(0).integers(0, 16, picture.shape, np.uint8)
            Image.fromarray(picture ^ grain).save(path, quality=92, exif=sideways)
        jobs = [lambda: explainer.oracle(small), lambda: explainer.oracle(large)]
        quick, slow = best_seconds(jobs, repeats + 1, clock)
    print(f"{'photo':<16} 12 megapixels cost {slow - quick:.2f} s more than 0.12")


def main():
    names = [*CASES, "photo"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path, help="the folder that holds data/, or that folder itself")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, for a busy machine")
    arguments = parser.parse_args()
    data = arguments.shared / "data" if (arguments.shared / "data").is_dir() else arguments.shared
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    for name in arguments.only:
        if name == "photo":
            report_photo(data, arguments.repeats, clock)
        else:
            report_rate(name, data, arguments.repeats, clock)


if __name__ == "__main__":
    main()
