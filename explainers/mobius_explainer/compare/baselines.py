"""The shap package's Partition and Kernel explainers, run on a masking oracle.

To them the input is a row of ones and the background a row of zeros, so what they send is a mask.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from mobius_explainer.base import AnyOracle
from mobius_explainer.exports import optional_package
from mobius_models.layout import TextLayout
from sparse_mobius.arrays import Floats, Indices
from sparse_mobius.queries import Queries

Merges = list[tuple[int, int]]
"""A tree as scipy numbers it: the leaves are 0 to n - 1, and the i-th merge makes node n + i."""

CALLS_PER_FEATURE = 6
"""With fewer, KernelSHAP's plain regression is unstable, and loses to one on selected features."""


def _partition_of_input(f: AnyOracle, queries: Queries, seed: int) -> Floats:
    """SHAP's default for text and images: Owen values on a tree of the features."""
    if f.n == 1:  # there is no tree, and nothing to estimate
        return _kernel(queries, seed)
    merges = _text_tree(f.layout) if isinstance(f.layout, TextLayout) else _picture_tree(f.positions)
    return _partition(queries, merges, seed)


BASELINES: dict[str, Callable[[AnyOracle, Queries, int], Floats]] = {
    "SHAP Partition": _partition_of_input,
    "KernelSHAP": lambda _, queries, seed: _kernel(queries, seed),
}


@cache
def warm_up() -> None:
    """Import shap and let it compile its loops, which is no part of a method's time."""
    _partition(Queries(lambda masks: masks.sum(1), 2, 4), [(0, 1)], 0)
    _kernel(Queries(lambda masks: masks.sum(1), 2, 4), 0)


def _partition(queries: Queries, merges: Merges, seed: int) -> Floats:
    shap, n = optional_package("shap"), queries.n
    sizes = [1] * n
    for left, right in merges:
        sizes.append(sizes[left] + sizes[right])
    tree = np.column_stack([merges, np.divide(sizes[n:], n), sizes[n:]])
    with _own_random_state(seed):
        masker = shap.maskers.Partition(np.zeros((1, n)), clustering=tree)
        explainer = shap.PartitionExplainer(lambda rows: queries(rows > 0.5), masker)
        # It asks in pairs, and would overrun an odd budget.
        return np.asarray(
            explainer(np.ones((1, n)), max_evals=queries.budget // 2 * 2, silent=True).values[0]
        )


def _kernel(queries: Queries, seed: int) -> Floats:
    shap, n, budget = optional_package("shap"), queries.n, queries.budget
    # By default it sets all but 10 scores to zero, however many calls it has. These settings serve it better.
    l1_reg: str | bool = False
    if budget < min(CALLS_PER_FEATURE * n, 1 << n):
        l1_reg = "aic" if budget >= n else f"num_features({min(budget // 4, 10)})"
    with _own_random_state(seed), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="shap|sklearn")  # advice on settings that are not the user's
        explainer = shap.KernelExplainer(lambda rows: queries(rows > 0.5), np.zeros((1, n)))
        return np.asarray(explainer.shap_values(np.ones(n), nsamples=budget - 2, l1_reg=l1_reg, silent=True))


@contextmanager
def _own_random_state(seed: int) -> Iterator[None]:
    """shap draws from NumPy's global state: seed it, and put the user's back."""
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    np.random.seed(np.random.SeedSequence(seed).generate_state(1)[0])  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _text_tree(layout: TextLayout) -> Merges:
    """The tree of SHAP's text masker. It reads punctuation as tokens of their own, which are then pruned."""
    tokens: list[str] = []
    nodes: list[int | None] = []
    part = None
    for feature, span in sorted(enumerate(layout.spans), key=lambda item: item[1]):
        text = layout.texts[span.part][span.start : span.end]
        before: list[str] = ["[SEP]"] if part not in (None, span.part) else []
        word, *after = re.findall(r"^.+?(?=[.,?!]?$)|[.,?!]$", "_".join(text.lower().split())) or ["_"]
        tokens += [*before, word, *after]
        nodes += [*[None] * len(before), feature, *[None] * len(after)]
        part = span.part
    merges: Merges = []
    for pair in optional_package("shap").maskers.Text(" ").clustering(" ".join(tokens))[:, :2].astype(int):
        left, right = (nodes[child] for child in pair)
        if left is None or right is None:
            nodes.append(right if left is None else left)
        else:
            nodes.append(len(layout.spans) + len(merges))
            merges.append((left, right))
    return merges


def _picture_tree(positions: Floats) -> Merges:
    """Halve the regions across their longer side, again and again, as SHAP's image masker does pixels."""
    merges: Merges = []

    def node(regions: Indices) -> int:
        if len(regions) == 1:
            return int(regions[0])
        along = positions[regions, np.ptp(positions[regions], axis=0).argmax()]
        halves = np.array_split(regions[along.argsort(kind="stable")], 2)
        merges.append((node(halves[0]), node(halves[1])))
        return len(positions) + len(merges) - 1

    node(np.arange(len(positions)))
    return merges
