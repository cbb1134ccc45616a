"""Learn what a transform does to colours and places by showing it plain pictures.

That works alike for Hugging Face's processors, torchvision's and timm's transforms, and hand-written ones.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from mobius_models.arrays import Floats, Pixels
from mobius_models.identity import short

PROBE_SIDE = 1024
PRIMARIES = ("black", "red", "lime", "blue")


class Transform:
    def __init__(self, function: Any) -> None:
        self._function = function
        self.takes_keywords = hasattr(function, "model_input_names")
        """True of Hugging Face's processors, whose models take `pixel_values`."""

    def __call__(self, image: Image.Image) -> torch.Tensor:
        """(channels, height, width)"""
        reply: Any = (
            self._function(images=image, return_tensors="pt")
            if self.takes_keywords
            else self._function(image)
        )
        reply = reply.get("pixel_values") if isinstance(reply, Mapping) else reply
        if isinstance(reply, torch.Tensor | np.ndarray):
            tensor = torch.asarray(reply, device="cpu", copy=True, requires_grad=False)
            tensor = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
            if tensor.ndim == 3 and len(tensor) in (1, 3):
                return tensor
        got = (
            f"shape {tuple(reply.shape)}"
            if isinstance(reply, torch.Tensor | np.ndarray)
            else type(reply).__name__
        )
        raise ValueError(
            f"the transform must turn a PIL image into a (1 or 3 channels, height, width) tensor; got {got}"
        )

    def digest(self) -> str | None:
        """Of what it makes of a fixed picture. None for a transform that is random."""
        down, across = np.indices((300, 420))
        probe = Image.fromarray(np.stack([down, across, down * across // 97], axis=2).astype(np.uint8))
        with torch.random.fork_rng(devices=[]):
            first, second = self._values(probe), self._values(probe)
        # Coarsely, so that another processor's rounding seldom shows.
        strips = [strip.mean() for axis in range(3) for strip in np.array_split(first, 3, axis) if strip.size]
        return short((first.shape, np.round(strips, 3).tolist())) if np.array_equal(first, second) else None

    def picture(self, image: Image.Image, prepared: torch.Tensor) -> Pixels:
        """The prepared image with its normalisation undone."""
        values = prepared.double().numpy().transpose(1, 2, 0)
        size = min(image.width, PROBE_SIDE), min(image.height, PROBE_SIDE)
        plain = [self._values(Image.new("RGB", size, colour)) for colour in PRIMARIES]
        black, *primaries = (each[:, each.shape[1] // 2, each.shape[2] // 2] for each in plain)
        mixing = np.array(primaries) - black
        mixing = mixing.sum(0, keepdims=True) if len(black) == 1 else mixing
        colours = None
        if np.isfinite(mixing).all() and mixing.any():
            colours = (values - black) @ np.linalg.pinv(mixing, rtol=1e-4)
        if (
            colours is None or colours.min() < -0.5 or colours.max() > 1.5
        ):  # it normalises each image by itself
            colours = (values - values.min()) / (np.ptp(values) or 1)
        return np.array(np.broadcast_to(np.rint(255 * colours.clip(0, 1)), (*values.shape[:2], 3)), np.uint8)

    def follow(self, labels: Any) -> Any:
        """An array of the image's shape, resized and cropped as the image is. Padding repeats its edge."""
        black, white = (self._grey(np.full(labels.shape, level)) for level in (0.0, 1.0))
        contrast = white - black
        # Ramps, one down and one across, say where each prepared pixel came from.
        inside = np.abs(contrast) > 0.999 * np.abs(contrast).max()
        if not inside.any():
            raise ValueError(
                "cannot follow a label array through this transform: give it in the prepared shape"
            )
        places = np.stack([*np.indices(black.shape), np.ones(black.shape)], axis=-1)
        sources = []
        for axis, length in zip(np.indices(labels.shape, sparse=True), labels.shape, strict=True):
            ramp = self._grey(np.broadcast_to((axis + 0.5) / length, labels.shape))
            line = np.linalg.lstsq(places[inside], (ramp - black)[inside] / contrast[inside])[0]
            sources.append((places @ line * length).astype(int).clip(0, length - 1))
        return labels[tuple(sources)]

    def _grey(self, levels: Floats) -> Floats:
        grey = Image.fromarray(np.rint(levels * 255).astype(np.uint8))
        return np.asarray(self._values(grey.convert("RGB")).mean(0))

    def _values(self, image: Image.Image) -> Floats:
        with np.errstate(all="ignore"):  # a plain picture has no variance to divide by
            return self(image).double().numpy()
