"""What a model's outputs are: logits, probabilities, coarse probabilities or raw scores.

One rule serves modules and functions. It reads the outputs of the calls that are made anyway, so it starts
from the two ends of the first input and may change its mind during that input. After that it holds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.scales import Kind, Readout, as_shares

DENOMINATORS = np.r_[1:1001, 10_000]
"""Of coarse probabilities: shares of up to 1,000 votes, and numbers rounded to at most four places."""
SUM_SLACK = 0.02
"""A row of probabilities in bfloat16, or rounded to two places, sums to 1 within this."""


class RescaledError(ValueError):
    """Later outputs showed that the first ones were misread. A new oracle of the input reads them rightly."""


@dataclass(frozen=True)
class Hints:
    """What is known of the outputs besides their values."""

    index: int
    rival: int | None
    scale: str | None
    """The user's."""
    kind: Kind | None
    """As the model declares it."""
    module: bool
    squashed: bool | None
    """Whether the model's last steps hold a sigmoid or a softmax, where they can be watched."""
    average: bool
    """Whether the output is an average of pixels, which is no probability whatever its range."""


@dataclass(frozen=True)
class Evidence:
    """What all outputs so far have in common."""

    classes: int = 0
    bounded: bool = True
    normalised: bool = True
    certain: bool = False
    """Whether some probability is exactly 0 or 1, so that its log-odds are infinite."""
    pinned: bool = True
    """Whether they are all 0, but for the second of two columns: logits against a reference class."""
    denominators: Indices = field(default_factory=DENOMINATORS.copy)

    def after(self, outputs: Floats, hints: Hints) -> Evidence:
        classes, normalised = outputs.shape[1], self.normalised and _normalised(outputs).all()
        bounded = self.bounded and _bounded(as_shares(outputs) if normalised else outputs).all()
        if not bounded or hints.average:
            return Evidence(classes, bounded=False, normalised=False)
        readout = Readout("distribution" if normalised else "probabilities", hints.index, "raw", hints.rival)
        return Evidence(
            classes,
            normalised=bool(normalised),
            certain=self.certain or bool(readout.certain(outputs).any()),
            pinned=self.pinned and classes > 1 and not outputs[:, : 1 if classes == 2 else None].any(),
            denominators=_denominators(as_shares(outputs), self.denominators),
        )

    @property
    def coarse(self) -> bool:
        """Whether log-odds would be infinite somewhere, or made of rounding."""
        least = self.denominators[0] if len(self.denominators) else 0
        # A half is the sigmoid of 0, and bfloat16 itself rounds to 128ths and finer.
        return self.certain or least not in (0, 2, 128, 256, 512)

    def readout(self, hints: Hints) -> Readout:
        kind = self._kind(hints)
        default = "log-odds"
        if kind == "scores":
            default = "raw"
        elif kind == "sigmoid" and self.classes == 1:
            default = "logit"
        elif kind in ("distribution", "probabilities") and self.coarse:
            default = "probability"
        return Readout(kind, hints.index, hints.scale or default, hints.rival)

    def _kind(self, hints: Hints) -> Kind:
        lone = self.classes == 1
        # A configuration describes a head, and knows nothing of what was put after it.
        overruled = self.bounded if hints.squashed else self.normalised and hints.kind == "softmax"
        if hints.kind and not overruled and not (lone and hints.kind == "softmax"):
            return hints.kind
        if self.normalised:
            return "distribution"
        if self.bounded and not self.pinned and hints.squashed is not False and hints.scale != "logit":
            # One number that is round, or 0, may as well be a count or a share.
            counted = lone and self.coarse and not hints.squashed and hints.scale in (None, "raw")
            return "scores" if counted else "probabilities"
        if lone:
            return "sigmoid" if hints.module or hints.scale not in (None, "raw") else "scores"
        return "softmax"


class Meaning:
    """One model's evidence, which is closed once an input has been explained by it."""

    def __init__(self) -> None:
        self._evidence: dict[bytes, Evidence] = {}
        self._decided_by: bytes | None = None

    def readout(self, outputs: Floats, hints: Hints, source: bytes, name: Callable[[int], str]) -> Readout:
        """How to read these outputs and all earlier ones. `source` is their input, and `name` names a row."""
        if self._decided_by is None or self._decided_by == source:
            self._evidence[source] = self._evidence.get(source, Evidence()).after(outputs, hints)
            return self._evidence[source].readout(hints)
        readout = self._evidence[self._decided_by].readout(hints)
        if not readout.of_probabilities or readout.scale == "raw":
            return readout
        valid = _normalised(outputs) if readout.of_rivals else _bounded(outputs)
        advice = 'scale="raw" explains its outputs as they are, and scale="logit" takes them for logits'
        if valid.all() and readout.scale == "log-odds" and not hints.scale:
            valid = ~readout.certain(outputs)
            advice = 'its log-odds are infinite there, so pass scale="probability"'
        if not valid.all():
            row = int(valid.argmin())
            raise ValueError(
                f"the model's probabilities on earlier inputs were explained as {readout.scale}, but it gave "
                f"{np.array2string(outputs[row], threshold=8)} for {name(row)}; {advice}"
            )
        return readout

    def decide(self, source: bytes) -> None:
        """Hold all other inputs to the reading that this one gets."""
        self._decided_by = self._decided_by or source


def _bounded(outputs: Floats) -> Masks:
    return np.asarray(((outputs >= -1e-6) & (outputs <= 1 + 1e-6)).all(1))


def _normalised(outputs: Floats) -> Masks:
    shares = as_shares(outputs)
    sums_to_one = np.abs(shares.sum(1) - 1) <= SUM_SLACK + 1e-9
    return np.asarray(_bounded(shares) & sums_to_one & (outputs.shape[1] > 1))


def _denominators(shares: Floats, candidates: Indices) -> Indices:
    """Those of the candidates of which every share is a whole number of parts."""
    values = np.unique(shares[:64])[:, None] if len(candidates) else np.zeros((0, 1))
    single = (values.astype(np.float32) == values).all()
    if single:  # with so few digits, some large denominator would fit by chance
        candidates = candidates[(candidates <= 200) | (candidates % 50 == 0)]
    parts = np.rint(values * candidates)
    whole = (np.abs(parts / candidates - values) <= (1e-7 if single else 1e-12)) & (
        (parts > 0) | (values <= 0)
    )
    return np.asarray(candidates[whole.all(0)])
