"""Find the scores in whatever a module or a function returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mobius_models.arrays import Floats
from mobius_models.scales import Readout

NAMES = ("logits", "logit", "probabilities", "probs", "proba", "scores", "score", "predictions")
"""Of several outputs, the first that has one of these names holds the scores."""


class NoScoresError(ValueError):
    """Says what the model gave instead."""


def find_scores(reply: Any, count: int, labels: Sequence[str] | None) -> tuple[Floats, list[str] | None]:
    """(count, classes) scores, and their names where the reply gives them.

    A reply is an array or tensor; a list of rows, or of a pipeline's labels and scores; or a tuple, list or
    mapping of outputs, of which one holds the scores.
    """
    reply = getattr(reply, "logits", reply)
    if isinstance(reply, Mapping):
        named = [reply[name] for name in NAMES if name in reply]
        return _chosen(named[:1] or list(reply.values()), count, labels)
    if isinstance(reply, list | tuple) and reply:
        if len(reply) == count and all(map(_names_scores, reply)):
            return _by_name(reply, labels)
        batched = any(np.shape(part)[:1] == (count,) for part in reply if hasattr(part, "shape"))
        if batched and (isinstance(reply, tuple) or len(reply) != count):
            return _chosen(reply, count, labels)
    return _rows(reply, count), None


def _rows(reply: Any, count: int) -> Floats:
    try:
        scores = np.asarray(_on_host(reply))
        scores = scores.astype(float) if "float" in scores.dtype.name else scores  # bfloat16 has no kind
    except ValueError as error:
        raise NoScoresError("rows of unequal length") from error
    if scores.dtype.kind not in "biuf":
        what = "labels" if all(isinstance(item, str) for item in scores.flat) else "something else"
        raise NoScoresError(f"{what}, {reply!r:.60},")
    rows = scores.reshape(1, -1) if count == 1 and scores.ndim < 2 else scores  # squeezed
    if rows.shape[:1] != (count,) or not rows.size or rows.size != count * max((1, *rows.shape[1:])):
        raise NoScoresError(f"the wrong length or shape, {scores.shape},")
    return rows.astype(float).reshape(count, -1)


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return list(map(_on_host, value))
    return value.detach().cpu().double().numpy() if hasattr(value, "detach") else value


def _chosen(
    parts: Sequence[Any], count: int, labels: Sequence[str] | None
) -> tuple[Floats, list[str] | None]:
    """Of several outputs, the one that can be the scores."""
    found: list[tuple[Floats, list[str] | None]] = []
    for part in parts:
        shape = getattr(part, "shape", None)
        # A loss has no axes, and the states of tokens or cells have several.
        if shape is None or len(parts) == 1 or (len(shape) and all(size == 1 for size in shape[2:])):
            try:
                found.append(find_scores(part, count, labels))
            except NoScoresError:
                if len(parts) == 1:
                    raise
    if labels:
        found = [each for each in found if each[0].shape[1] == len(labels)] or found
    kept = [
        a for i, a in enumerate(found) if not any(_follows(a[0], b[0]) for b in found[:i] + found[i + 1 :])
    ]
    if len(kept or found[:1]) != 1:
        shapes = " and ".join(str(tuple(getattr(part, "shape", ())) or type(part).__name__) for part in parts)
        advice = " (return the scores alone, or name them with labels=)" if found else ""
        raise NoScoresError(f"outputs of shape {shapes}{advice}")
    return (kept or found)[0]


def _follows(derived: Floats, scores: Floats) -> bool:
    """Whether one output is the other's predicted class or probabilities, and so says nothing more."""
    if derived.shape[1] == 1 < scores.shape[1]:
        return bool((derived == np.rint(derived)).all())
    return derived.shape == scores.shape and any(
        np.allclose(derived, Readout(kind, 0, "raw").probabilities(scores), atol=1e-2)
        for kind in ("softmax", "sigmoid")
    )


def _names_scores(row: Any) -> bool:
    return isinstance(row, Mapping) or (isinstance(row, list) and bool(row) and isinstance(row[0], Mapping))


def _by_name(rows: Sequence[Any], labels: Sequence[str] | None) -> tuple[Floats, list[str]]:
    """Each row maps labels to scores, or lists them as a pipeline does."""
    try:
        if isinstance(rows[0], list):
            rows = [{each["label"]: each["score"] for each in row} for row in rows]
        elif "label" in rows[0] and "score" in rows[0]:
            raise NoScoresError("only its top label (a pipeline gives them all with top_k=None)")
        elif "labels" in rows[0] and "scores" in rows[0]:
            rows = [dict(zip(row["labels"], row["scores"], strict=True)) for row in rows]
    except (KeyError, TypeError) as error:
        raise NoScoresError(f"something else, {rows!r:.60},") from error
    if any(row.keys() != rows[0].keys() for row in rows):
        raise NoScoresError("other labels for some inputs (a pipeline gives them all with top_k=None)")
    keys = sorted(rows[0])  # a pipeline orders them by score
    if labels and sorted(labels) == list(map(str, keys)):
        keys.sort(key=lambda key: labels.index(str(key)))
    return _rows([[row[key] for key in keys] for row in rows], len(rows)), list(map(str, keys))
