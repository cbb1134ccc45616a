"""Seeded inputs for the benchmarks, none of them among the recorded games, and their models."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np

from mobius_explainer import MobiusExplainer

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RESNET = "microsoft/resnet-50"


@lru_cache(maxsize=3)
def explainer_for(model, **options):
    return MobiusExplainer(model, progress=False, **options)


class Inputs:
    def __init__(self, shared: Path, seed: int):
        """`shared` holds data/ and games/, or is the data folder itself."""
        self.data = shared / "data" if (shared / "data").is_dir() else shared
        self.seed = seed
        self.games = sorted((self.data.resolve().parent / "games").glob("*.npz"))

    def texts(self, name, count, least, most):
        """Texts of `least` to `most` words."""
        recorded = [" ".join(np.load(game)["features"]) for game in self.games]
        texts = (row["text"].strip() for row in self._rows(name))
        fitting = (text for text in texts if least <= len(text.split()) <= most)
        fresh = [text for text in fitting if not any(_opening(text) == _opening(old) for old in recorded)]
        if len(fresh) < count:
            raise SystemExit(f"{name} has only {len(fresh)} fresh texts of {least} to {most} words")
        return fresh[:count]

    def pairs(self, count):
        """Those with too many words for a budget to cover every mask."""
        pairs = ((row["premise"], row["hypothesis"]) for row in self._rows("nli"))
        return [pair for pair in pairs if 14 <= len(" ".join(pair).split()) <= 30][:count]

    def pictures(self, count, explainer):
        """A recorded game does not name its picture, which is told by ResNet-50's output on it."""
        recorded = [np.load(game)["ends"][1] for game in self.games if game.name.startswith("image")]
        fresh = []
        for path in self._shuffled(sorted((self.data / "images").iterdir())):
            if len(fresh) < count:
                whole = explainer.oracle(path, features="grid").prediction
                fresh += [] if np.isclose(recorded, whole, atol=0.02).any() else [path]
        return fresh

    def _rows(self, name):
        with (self.data / f"{name}.jsonl").open(encoding="utf-8") as file:
            return self._shuffled(list(map(json.loads, file)))

    def _shuffled(self, items):
        return [items[place] for place in np.random.default_rng(self.seed).permutation(len(items))]


def _opening(text):
    return text.replace("<br />", " ").split()[:10]
