"""The two things that a kind of model provides: a Classifier, and one input of it that can be masked."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, Protocol

import numpy as np
lazy from torch.nn import Module

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.layout import Layout, TextLayout
from mobius_models.meaning import Meaning
from mobius_models.scales import SCALES, Kind


class AfterBatch(Protocol):
    """Told, after each batch, which rows of the masks were in it, and their outputs."""

    def __call__(self, rows: Indices, outputs: Floats | None = None, /) -> object: ...


def digest(*parts: Any) -> bytes:
    """A short key for some texts and arrays."""
    key = blake2b(digest_size=16)
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else np.asarray(part).tobytes()
        key.update(b"%d:%b" % (len(data), data))
    return key.digest()


@dataclass(frozen=True)
class Options:
    """How to load and call a model; `MobiusExplainer` describes each field."""

    labels: tuple[str, ...] | None = None
    scale: str | None = None
    hide: str | None = None
    device: str | None = None
    trust_remote_code: bool = False
    attention_model: str | None = None
    candidate_labels: tuple[str, ...] | None = None
    hypothesis_template: str | None = None
    multi_label: bool | None = None
    prompt: str | None = None
    base_url: str | None = None

    def __post_init__(self) -> None:
        if self.scale not in (None, *SCALES):
            raise ValueError(f"scale must be one of {', '.join(map(repr, SCALES))}; got {self.scale!r}")
        if not isinstance(self.hide, str | None):
            raise TypeError(f'hide must be a string, such as "drop", "[MASK]" or "blur"; got {self.hide!r}')


def device_name(device: Any) -> str | None:
    """A device as torch names it. A number is a GPU's, and a negative one the CPU, as pipelines have it."""
    if device is None or not str(device).removeprefix("-").isdecimal():
        return None if device is None else str(device)
    return "cpu" if int(device) < 0 else f"cuda:{device}"


class MaskedInput(ABC):
    """One input, cut into features, and the model that reads it."""

    layout: Layout
    positions: Floats
    """(n,) or (n, 2): where the features lie, neighbours being about 1 apart."""
    module: Module | None = None
    """The torch module that is called, if any."""
    token_features: Indices | None = None
    """Each token's feature, or -1 for none, where the model reads one sequence of tokens."""
    labels: Sequence[str] | None = None
    """Names of the outputs, where they depend on the input."""
    default_target: int | None = None
    """The output to explain, where that is not the predicted label."""
    view: Any = None
    """Of an image: the `View` that its regions were cut from."""
    squashed: bool | None = None
    """Whether the model ends in a sigmoid or a softmax, once it has been called and if that shows."""

    @abstractmethod
    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        """(batch, classes): the model's raw outputs on one or more masks."""

    def rough(self) -> MaskedInput:
        """The same input with cheaper calls whose outputs are slightly rounded. Itself, if there are none."""
        return self

    @cached_property
    def fingerprint(self) -> bytes:
        """Tells this input, cut as it is, from the classifier's others."""
        layout = self.layout
        return (
            digest(repr(layout)) if isinstance(layout, TextLayout) else digest(layout.pixels, layout.regions)
        )

    def keys(self, masks: Masks) -> list[bytes]:
        """A key for each masked input. Masks that give the model the same input may share one."""
        return [self.fingerprint + row.tobytes() for row in np.packbits(masks, axis=1)]

    def notes(self) -> list[str]:
        """Sentences for the reader of the explanation."""
        return []

    def usage(self) -> Counter[str]:
        """What the calls so far have cost, by name, where they cost anything."""
        return Counter()

    def describe(self, mask: Masks) -> str:
        """The masked input, for an error message."""
        kept = np.array2string(np.flatnonzero(mask), separator=", ", threshold=20)
        return f"the input that keeps features {kept}"


class Classifier(ABC):
    name: str = ""
    labels: Sequence[str] | None = None
    kind: Kind | None = None
    """What the outputs are, or None where that has to be told from their values."""
    scale: str | None = None
    """The scale that the model itself asks for, if any."""
    module: Module | None = None
    confirm: Callable[[Any, Floats], None] | None = None
    """Given an input and its (1, classes) outputs, raises if the user's own object gives others."""

    @abstractmethod
    def mask(self, x: Any, features: Any) -> MaskedInput:
        """Cut an input into features."""

    @cached_property
    def meaning(self) -> Meaning:
        """What its outputs have shown themselves to be, over all inputs."""
        return Meaning()

    def answering(self, answer: Any) -> Classifier:
        """The classifier whose one output is the log-odds of a language model's answer."""
        raise ValueError("answer= needs a language model with a prompt: MobiusExplainer(name, prompt=...)")

    def announce(self, calls: int) -> str:
        """What the user should know before at most so many calls are made, if anything."""
        return ""

    def identity(self) -> dict[str, Any]:
        """JSON values that tell this model from another."""
        labels = None if self.labels is None else list(self.labels)
        return {"name": self.name, "labels": labels, "scale": self.scale}
