"""What the report's script needs to follow the reader: the estimate, the real calls and the drawn model."""

import json
from collections.abc import Callable
from math import floor, log10
from typing import Any

import numpy as np

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.result import Result
from mobius_explainer.wording import first_name
from sparse_mobius.calls import with_nulls
from sparse_mobius.sampling import end_masks

DIGITS = 6
"""Outputs are written to this many digits of their range."""
NEAR_DIGITS = 10
"""The variance near the input is a difference of large numbers, and needs more."""


def script_data(result: Result, shown: Breakdown, most_calls: int) -> str:
    """JSON in which nothing can close a script element."""
    fit = result.estimator.to_dict()
    near = fit.pop("near")
    fit["calls"], decisions = _calls(result, most_calls)
    outputs = {
        "fit": fit,
        "drawn": list(result.drawn.terms.items()),
        "curve": result.drawn.curve,
        "baseValue": result.base_value,
        "prediction": result.prediction,
    }
    decimals = DIGITS - floor(log10(float(np.ptp(list(fit["calls"].values()))) or 1))
    data = _rounded(outputs, lambda number: round(number, decimals))
    data["fit"]["near"] = _rounded(near, lambda number: float(f"{number:.{NEAR_DIGITS}g}"))
    data |= {
        "decisions": decisions,
        "pair": isinstance(result.request.target, tuple),
        "exact": bool(result.exact),
        "noun": shown.noun,
        "scale": result.scale,
        "decimals": int(shown.number_format[:-1].partition(".")[2]),
        "exponent": shown.number_format.endswith("e"),
        "labels": {index: first_name(label) for index, label in result.labels.items()},
        **_reading(result),
    }
    return json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")


def _rounded(values: object, rounding: Callable[[float], float]) -> Any:
    """Every float in some JSON values is rounded, and one that is not finite becomes None."""
    return json.loads(
        json.dumps(values), parse_float=lambda text: rounding(float(text)), parse_constant=lambda _: None
    )


def _calls(result: Result, most: int) -> tuple[dict[str, float], dict[str, list[Any]]]:
    """By mask, the value and [label, probability, whether the label changed] of real calls.

    Of too many, those of the two edits, and those that the fewest clicks reach.
    """
    calls = result.recovery.calls
    clicks = np.minimum(calls.sizes, calls.n - calls.sizes)
    for edit in filter(None, [result.flip(), result.sufficient()]):
        size = len(edit.features)
        clicks[(calls.values == edit.output) & np.isin(calls.sizes, [size, calls.n - size])] = 0
    rows = np.sort(np.argsort(clicks, kind="stable")[:most])
    keys = [mask.tobytes().hex() for mask in calls.packed[rows]]
    nothing, everything = (mask.tobytes().hex() for mask in np.packbits(end_masks(calls.n), axis=1))
    values = {nothing: result.base_value, everything: result.prediction}
    values |= zip(keys, calls.values[rows].tolist(), strict=True)
    if calls.decisions is None or not _has_labels(result):
        return values, {}
    return values, {
        key: [int(label), probability and float(f"{probability:.5g}"), int(lead < 0)]
        for key, (label, probability, lead) in zip(keys, with_nulls(calls.decisions[rows]), strict=True)
        if label is not None and lead is not None
    }


def _has_labels(result: Result) -> bool:
    return bool(result.predicted_label) and not result.against and not result.request.answer


def _reading(result: Result) -> dict[str, Any]:
    """What an output says of the label where no call was made.

    `sides` names what lies below and above even odds. `side` is that of the predicted label, or None.
    """
    target = "Score" if result.target in ("", "output") else first_name(result.target)
    predicted = result.predicted_label if _has_labels(result) else None
    if result.against:
        return {"reading": "score", "sides": ["", "Difference"], "side": None}
    if isinstance(result.request.target, tuple):
        sides = result.target.split(" vs ", 1)[::-1]
        side = sides.index(predicted) if predicted in sides else None
        reading = "either" if predicted and _two_labels(result) else "pair"
        return {"reading": reading, "sides": list(map(first_name, sides)), "side": side}
    if result.scale not in ("log-odds", "probability"):
        return {"reading": "score", "sides": ["", target], "side": None}
    side = None if predicted is None else int(predicted == result.target)
    if predicted and _two_labels(result):
        others = (first_name(label) for label in result.labels.values() if label != result.target)
        return {"reading": "either", "sides": [next(others, f"not {target}"), target], "side": side}
    return {"reading": "one", "sides": ["", "the answer" if result.request.answer else target], "side": side}


def _two_labels(result: Result) -> bool:
    """Whether the output alone decides the label. It does if it was the label's lead in every call."""
    calls = result.recovery.calls
    if result.mirrored or calls.decisions is None or result.scale not in ("log-odds", "probability"):
        return result.mirrored
    from_even = calls.values if result.scale == "log-odds" else 2 * calls.values - 1
    return bool(np.allclose(np.abs(calls.decisions[:, 2]), np.abs(from_even), rtol=0, atol=1e-9))
