"""An explanation as the objects that the shap and shapiq packages plot."""

from importlib import import_module
from typing import Any

import numpy as np

from mobius_explainer.result import Result
from mobius_explainer.wording import distinct_names
from mobius_models.layout import ImageLayout, TextLayout
from sparse_mobius.arrays import Term

SHAPIQ_NAMES = {
    "k-sii": "k-SII",
    "faith-shap": "FSII",
    "faith-banzhaf": "FBII",
    "shapley-taylor": "STII",
    "moebius": "Moebius",
}


def optional_package(name: str) -> Any:
    """Import the package of the extra of this name, or say how to install it."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"this needs the {name} package: pip install {name}", name=name) from None


def to_shap(explanation: Result, pixels: bool) -> Any:
    shap = optional_package("shap")
    layout, values = explanation.layout, explanation.shapley_values()
    if isinstance(layout, ImageLayout) and pixels:
        per_number = values / np.maximum(3 * np.bincount(layout.regions.ravel()), 1)
        spread = per_number[layout.regions, None].repeat(3, axis=2)
        return shap.Explanation(spread, explanation.base_value, layout.pixels / 255)
    # shap's labels are "data = name" in matplotlib text, where two dollar signs would make a formula.
    # So a word's position stands for its data there.
    names = [n.replace("$", r"\$") if n.count("$") > 1 else n for n in distinct_names(explanation.features)]
    data = np.array(_passages(layout), object) if isinstance(layout, TextLayout) else None
    positions = None if data is None else np.arange(len(names))
    return shap.Explanation(values, explanation.base_value, data, display_data=positions, feature_names=names)


def _passages(layout: TextLayout) -> list[str]:
    """Each feature with the text that follows it, so that `shap.plots.text` shows the running text."""
    offsets = np.cumsum([0, *(len(text) + 1 for text in layout.texts)])
    starts = np.array([offsets[part] + start for part, start, _ in layout.spans])
    whole = " ".join(layout.texts)
    cuts = [0, *np.sort(starts)[1:], len(whole)]
    return [whole[cuts[rank] : cuts[rank + 1]] for rank in starts.argsort().argsort()]


def to_shapiq(explanation: Result, index: str, order: int) -> Any:
    known = {alias.lower(): name for name, theirs in SHAPIQ_NAMES.items() for alias in (name, theirs)}
    if not isinstance(index, str) or index.lower() not in known:
        raise ValueError(f"index must be one of {', '.join(map(repr, SHAPIQ_NAMES))}; got {index!r}")
    index, terms = known[index.lower()], explanation.spectrum
    if index == "moebius":
        order = max([1, *map(len, terms)])
    else:
        terms = terms.interactions(index, order)
    # Some of shapiq's plots look every single feature up, so those that are zero are listed too.
    values: dict[Term, float] = {(feature,): 0.0 for feature in range(terms.n)}
    values = {(): 0.0, **values, **terms}
    return optional_package("shapiq").InteractionValues(
        np.array(list(values.values())),
        index=SHAPIQ_NAMES[index],
        max_order=min(int(order), terms.n),
        min_order=0,
        n_players=terms.n,
        interaction_lookup={term: place for place, term in enumerate(values)},
        estimated=not explanation.exact,
        estimation_budget=explanation.queries,
        baseline_value=values[()],
    )
