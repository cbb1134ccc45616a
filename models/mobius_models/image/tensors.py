"""A torch image model with its processor or transform. The image is prepared once, and masked as a tensor."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
lazy from scipy.ndimage import gaussian_filter

from mobius_models.arrays import Indices, Masks
from mobius_models.classifier import MaskedInput, Options, digest
from mobius_models.image.preparing import Transform
from mobius_models.image.reading import read_image
from mobius_models.image.regions import View, blur_radius, check_hide, lay_out, segment
from mobius_models.modules import ModuleClassifier, ModuleInput

PIXELS_A_TOKEN = 14 * 14
"""Puts an image's cost on a par with a text's."""
CHANNELS_LAST = ("resnet", "regnet", "convnext", "convnextv2")
"""These run faster on a CPU with a pixel's channels side by side. Other modules may refuse that order."""


class TensorClassifier(ModuleClassifier):
    def __init__(self, module: torch.nn.Module, transform: Any, options: Options) -> None:
        super().__init__(module, options)
        check_hide(options.hide)
        self.transform = Transform(transform)

    def mask(self, x: Any, features: Any) -> MaskedInput:
        return MaskedTensor(self, x, features)

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "preprocessor": self.transform.digest()}


class MaskedTensor(ModuleInput):
    def __init__(self, classifier: TensorClassifier, x: Any, features: Any) -> None:
        super().__init__(classifier)
        image, transform, options = read_image(x), classifier.transform, classifier.options
        self.prepared = transform(image)
        pixels = transform.picture(image, self.prepared)
        self.view = View(
            pixels, (image.height, image.width), transform.follow, options, self.module, self.prepared
        )
        regions = segment(self.view, features)
        self.layout, self.positions = lay_out(pixels, regions)
        self.regions = torch.from_numpy(regions)
        """(height, width): the feature of each pixel of `prepared`."""
        self._hidden = _blurred(self.prepared) if options.hide == "blur" else torch.zeros_like(self.prepared)

    @cached_property
    def fingerprint(self) -> bytes:
        return digest(self.prepared.float(), self.regions)

    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        yield np.arange(len(masks)), max(self.regions.numel() // PIXELS_A_TOKEN, 1)

    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        kept = torch.from_numpy(masks).to(device).index_select(1, self.regions.to(device).flatten())
        precision = dtype if self.prepared.is_floating_point() else None
        shown, hidden = self.prepared.to(device, precision), self._hidden.to(device, precision)
        batch = torch.where(kept.view(-1, 1, *self.regions.shape), shown, hidden)
        gains = device.type == "cpu" and getattr(self.classifier.config, "model_type", None) in CHANNELS_LAST
        return batch.contiguous(memory_format=torch.channels_last if gains else torch.contiguous_format)


def _blurred(prepared: torch.Tensor) -> torch.Tensor:
    radius = blur_radius(*prepared.shape[1:])
    return torch.from_numpy(gaussian_filter(prepared.float().numpy(), (0, radius, radius))).to(prepared.dtype)
