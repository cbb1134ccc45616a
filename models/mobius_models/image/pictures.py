"""Masked images as PIL images, for a callable."""

from typing import Any

import numpy as np
from PIL import Image, ImageFilter, ImageStat

from mobius_models.arrays import Masks
from mobius_models.classifier import Options
from mobius_models.image.reading import read_image
from mobius_models.image.regions import View, blur_radius, check_hide, lay_out, segment

BATCH_PIXELS = 32_000_000
BATCH_IMAGES = 32


class MaskedPictures:
    """At the image's own size, so that the callable's output with everything kept is its own."""

    def __init__(self, x: Any, features: Any, options: Options) -> None:
        check_hide(options.hide)
        self._image = image = read_image(x)
        pixels = np.array(image)
        self.view = View(pixels, (image.height, image.width), np.asarray, options)
        regions = segment(self.view, features)
        self.layout, self.positions = lay_out(pixels, regions)
        self.batch_size = int(np.clip(BATCH_PIXELS // regions.size, 1, BATCH_IMAGES))
        # A row of pixels crosses few regions, so a stencil is quickest to make from runs.
        flat = regions.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        self._run_regions, self._run_lengths = flat[starts], np.diff(starts, append=len(flat))
        if options.hide == "blur":
            self._hidden = image.filter(ImageFilter.GaussianBlur(blur_radius(*image.size)))
        else:
            self._hidden = Image.new("RGB", image.size, tuple(map(round, ImageStat.Stat(image).mean)))

    def __call__(self, masks: Masks) -> list[Image.Image]:
        shape = self._image.height, self._image.width
        stencils = (np.repeat(runs, self._run_lengths).reshape(shape) for runs in masks[:, self._run_regions])
        return [Image.composite(self._image, self._hidden, Image.fromarray(kept)) for kept in stencils]
