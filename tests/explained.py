"""Explanations of planted functions, made without a model."""

import re
from pathlib import Path

import numpy as np

import sparse_mobius as sm
from mobius_explainer import Explanation
from mobius_models.layout import ImageLayout, Span, TextLayout
from planted import random_terms, set_function

FIXTURES = Path(__file__).parent / "mobius_explainer" / "fixtures"
VOCABULARY = ["a", "I", "the", "was", "film", "never", "plot,", "dull.", "unforgettably", "(well)", "it's"]


def text_layout(*texts, pattern=r"\S+", read=None):
    """`read` is how many features the model reads; the rest of the last text is unread."""
    spans = [
        Span(part, *found.span()) for part, text in enumerate(texts) for found in re.finditer(pattern, text)
    ]
    unread = () if read is None else (Span(spans[read].part, spans[read].start, len(texts[-1])),)
    return TextLayout(texts, tuple(spans[:read]), unread)


def random_text(words, seed=0):
    return " ".join(np.random.default_rng(seed).choice(VOCABULARY, words))


def image_layout(rows=2, columns=3, cell=20):
    regions = np.kron(np.arange(rows * columns).reshape(rows, columns), np.ones((cell, cell))).astype(
        np.int32
    )
    shade = np.broadcast_to(np.linspace(60, 180, columns * cell), regions.shape)
    return ImageLayout(np.stack([shade, shade + 60, shade], axis=2).astype(np.uint8), regions)


def explain(layout, terms=None, noise=1.0, seed=0, **fields):
    """Exact up to 10 features. With more, the planted terms stand for a fit whose calls had this noise."""
    n, rng = len(layout.labels), np.random.default_rng(seed)
    if terms is None:
        planted = random_terms(n, min(2**n - 1, n + 8, 30), min(n, 4), rng)
        terms = {(): -0.5} | {
            term: 3 * value * 0.85**rank for rank, (term, value) in enumerate(planted.items())
        }
    f = set_function(terms)
    if n <= 10:
        recovery = sm.transform(f, n, method="dense")
    else:
        masks, errors = rng.random((256, n)) < 0.5, rng.normal(0, noise, 256)
        calls = sm.Calls(n, np.packbits(masks, axis=1), f(masks) + errors)
        recovery = sm.Recovery(sm.Spectrum(terms, n), 0.8, False, "bayes", "", calls, errors)
    base_value, prediction = f(np.array([[False] * n, [True] * n]))
    fields = {"target": "POSITIVE", "scale": "log-odds"} | fields
    return Explanation(layout, recovery, base_value=base_value, prediction=prediction, **fields)


def demo():
    """DistilBERT on "Her acting never fails to impress", as saved in format 1."""
    return Explanation.load(FIXTURES / "text-format-1.json")
