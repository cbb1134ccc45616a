"""Seeded inputs for the benchmarks, none of them among the recorded games, and their models."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np
lazy import datasets
lazy import skimage.data

from mobius_explainer import MobiusExplainer

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RESNET = "microsoft/resnet-50"
HUB = {"sst2": ("stanfordnlp/sst2", "validation", "sentence"), "imdb": ("stanfordnlp/imdb", "test", "text")}
"""Each data set's name, split and column."""
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")
"""Those that come with scikit-image."""


@lru_cache(maxsize=3)
def explainer_for(model, **options):
    return MobiusExplainer(model, progress=False, **options)


class Inputs:
    def __init__(self, source: Path | None, seed: int):
        """`source` holds data/ and games/, is the data folder itself, or is a file with one text a line.

        Without it, the texts come from the Hub. Without a folder, the photos are scikit-image's.
        """
        self.source, self.seed, self.data, self.games = source, seed, None, []
        if source and not source.exists():
            raise SystemExit(f"{source} does not exist")
        if source and source.is_dir():
            self.data = source / "data" if (source / "data").is_dir() else source
            self.games = sorted((self.data.resolve().parent / "games").glob("*.npz"))

    def texts(self, name, count, least, most):
        """Texts of `least` to `most` words."""
        recorded = [_opening(" ".join(np.load(game)["features"])) for game in self.games]
        texts = (row["text"].strip() for row in self.rows(name))
        fresh = [
            text for text in texts if least <= len(text.split()) <= most and _opening(text) not in recorded
        ]
        if len(fresh) < count:
            raise SystemExit(
                f"{self.source or name} has {len(fresh)} fresh texts of {least} to {most} words, not {count}"
            )
        return fresh[:count]

    def pairs(self, count):
        """Those with too many words for a budget to cover every mask."""
        pairs = ((row["premise"], row["hypothesis"]) for row in self.rows("nli"))
        return [pair for pair in pairs if 14 <= len(" ".join(pair).split()) <= 30][:count]

    def pictures(self, count, recorded_too=False):
        """At most `count`."""
        if not self.data:
            return [getattr(skimage.data, name)() for name in self._shuffled(PHOTOS)[:count]]
        paths = self._shuffled(sorted((self.data / "images").iterdir()))
        return [path for path in paths if recorded_too or not self.game_of(path)][:count]

    def game_of(self, picture):
        """Its recorded game, or None. A game does not name its picture, which ResNet-50's output tells."""
        games = [np.load(game) for game in self.games if game.name.startswith("image")]
        whole = games and explainer_for(RESNET).oracle(picture, features="grid").prediction
        return next((game for game in games if abs(game["ends"][1] - whole) < 0.02), None)

    def rows(self, name):
        """A data set's rows, shuffled. Each has a text, and a label unless it is from a file of texts."""
        if self.data:
            with (self.data / f"{name}.jsonl").open(encoding="utf-8") as file:
                rows = list(map(json.loads, file))
        elif self.source:
            rows = [{"text": line} for line in self.source.read_text(encoding="utf-8-sig").splitlines()]
        else:
            path, split, column = HUB[name]
            rows = [row | {"text": row[column]} for row in datasets.load_dataset(path, split=split)]
        return self._shuffled(rows)

    def _shuffled(self, items):
        return [items[place] for place in np.random.default_rng(self.seed).permutation(len(items))]


def _opening(text):
    return text.replace("<br />", " ").split()[:10]
