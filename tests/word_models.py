"""Cheap text classifiers with planted terms. Worker processes can import them."""

import os
import signal
from pathlib import Path

import numpy as np

from mobius_explainer import MobiusExplainer

LABELS = ["NEGATIVE", "POSITIVE"]
PLANTED = {("good",): 2.0, ("bad",): -1.5, ("not", "good"): -3.0, ("not", "bad"): 2.5}


def log_odds(text):
    words = {word.strip(".,!").lower() for word in text.split()}
    if "boom" in words:
        raise RuntimeError("the model blew up")
    return 0.25 + sum(value for term, value in PLANTED.items() if words.issuperset(term))


def sentiment(texts):
    positive = 1 / (1 + np.exp(-np.array([log_odds(text) for text in texts])))
    return np.stack([1 - positive, positive], axis=1)


def explainer(model=sentiment):
    return MobiusExplainer(model, labels=LABELS, progress=False)


def reviews(count, seed=0):
    rng = np.random.default_rng(seed)
    words = ["not", "good", "bad", "very", "the", "film", "plot", "was"]
    return [" ".join(rng.permutation(words)[: rng.integers(2, 6)]) for _ in range(count)]


class Watched:
    """Notes in a folder each process that loads it. The first to read the word "fatal" is killed."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "loads").open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, texts):
        if any("fatal" in text for text in texts) and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sentiment(texts)

    def loads(self):
        return (self.folder / "loads").read_text().split()
