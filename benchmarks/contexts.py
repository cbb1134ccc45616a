"""Which sentences made an answer: our drawn R² at 32 calls, against a cross-validated lasso's at 128."""

import json
from itertools import accumulate

import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = 20
LASSO_CALLS, TEST_MASKS = 128, 48


def trimmed(row):
    """The paragraphs that hold the evidence, and as many of the others as fit in about 20 sentences."""
    evidence = {title for title, _ in row["supporting"]}
    kept, count = set(), 0
    for paragraph in sorted(row["paragraphs"], key=lambda each: each["title"] not in evidence):
        if paragraph["title"] in evidence or count + len(paragraph["sentences"]) <= SENTENCES:
            kept.add(paragraph["title"])
            count += len(paragraph["sentences"])
    sentences = (s.strip() for each in row["paragraphs"] if each["title"] in kept for s in each["sentences"])
    return [sentence for sentence in sentences if sentence]


def uniform_masks(index, n):
    return np.random.default_rng(index).random((LASSO_CALLS + TEST_MASKS, n)) < 0.5
