"""The parts of a picture that a vision transformer's attention heads tell apart.

A head attends alike from the patches of one part. So patches are clustered by where all the heads of the last
layers look from them.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import distance_transform_edt
from skimage.measure import label

from mobius_models.arrays import Pixels
from mobius_models.classifier import Options
from mobius_models.hub import load_model, load_preprocessor
from mobius_models.modules import evaluating, placement

DEFAULT_MODEL = "facebook/dinov2-small"
PARTS = 24
LAYERS = 4
NEARNESS = 0.7
"""How much a patch's place counts, beside what it attends to."""
SMALLEST = 0.005
"""A piece with less of the picture than this joins its neighbours."""


def attention_regions(pixels: Pixels, prepared: torch.Tensor | None, module: Any, options: Options) -> Any:
    """A label array of the picture's shape, from the module's own heads where it has them."""
    maps = None
    if options.attention_model is None and prepared is not None:
        maps = _attention_maps(module, prepared)
    if maps is None:
        name = options.attention_model or DEFAULT_MODEL
        model, processor = _borrowed(name, options.device, options.trust_remote_code)
        maps = _attention_maps(model, _uncropped(pixels, processor))
        if maps is None:
            raise ValueError(
                f"attention_model must be a plain vision transformer, as ViT or DINOv2; got {name!r}"
            )
    return _tidied(_clustered(maps, pixels.shape[:2]))


@lru_cache(maxsize=1)
def _borrowed(name: str, device: str | None, trust_remote_code: bool) -> tuple[Any, Any]:
    options = Options(device=device, trust_remote_code=trust_remote_code)
    return load_model("AutoModel", name, options)[0], load_preprocessor(name, True, options)


def _uncropped(pixels: Pixels, processor: Any) -> torch.Tensor:
    image = Image.fromarray(pixels)
    height, width = processor(images=image, return_tensors="pt")["pixel_values"].shape[2:]
    whole = image.resize((width, height))
    prepared = processor(images=whole, do_resize=False, do_center_crop=False, return_tensors="pt")
    return torch.as_tensor(prepared["pixel_values"][0])


def _attention_maps(model: Any, prepared: torch.Tensor) -> torch.Tensor | None:
    """(rows, columns, heads, patches): where each head looks from each patch. None without such heads."""
    model = getattr(model, "vision_model", model)  # CLIP's and SigLIP's
    config: Any = getattr(model, "config", None)
    patch = getattr(config, "patch_size", None)
    whole_picture = hasattr(config, "num_attention_heads") and not hasattr(config, "window_size")
    if not (isinstance(patch, int) and whole_picture and hasattr(model, "set_attn_implementation")):
        return None
    with evaluating(model):
        earlier = config._attn_implementation
        model.set_attn_implementation("eager")  # the only one that returns its weights
        try:
            reply = model(prepared[None].to(*placement(model)), output_attentions=True, return_dict=True)
        finally:
            model.set_attn_implementation(earlier)
    rows, columns = (side // patch for side in prepared.shape[1:])
    layers, patches = (getattr(reply, "attentions", None) or ())[-LAYERS:], rows * columns
    if not layers or any(len(layer) != 1 or not 0 <= layer.shape[-1] - patches <= 16 for layer in layers):
        return None
    # Class and register tokens come before the patches.
    heads = torch.cat([layer[0, :, -patches:, -patches:] for layer in layers]).float().cpu()
    return heads.transpose(0, 1).reshape(rows, columns, -1, patches)


def _clustered(maps: torch.Tensor, shape: tuple[int, ...]) -> Any:
    rows, columns = maps.shape[:2]
    # Distances between the roots of distributions are Hellinger's.
    looks = (maps / maps.sum(-1, keepdim=True).clamp_min(1e-12)).sqrt().reshape(rows * columns, -1)
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).float()
    points = torch.cat([_standardised(looks), NEARNESS * _standardised(places)], dim=1)
    distances = torch.cdist(points, points).double()
    if len(points) < 2:
        return np.zeros(shape, int)
    tree = linkage(distances.numpy()[np.triu_indices(len(points), 1)], "ward")
    members = torch.nn.functional.one_hot(
        torch.from_numpy(fcluster(tree, PARTS, "maxclust")).long() - 1
    ).float()
    centres = (members / members.sum(0)).T @ points
    # Enlarging the distances, not the labels, gives borders that run between the patches' corners.
    apart = torch.cdist(centres, points).reshape(1, -1, rows, columns)
    return torch.nn.functional.interpolate(apart, size=shape, mode="bilinear")[0].argmin(0).numpy()


def _standardised(points: torch.Tensor) -> torch.Tensor:
    centred = points - points.mean(0)
    return centred / centred.square().sum(1).mean().sqrt().clamp_min(1e-12)


def _tidied(parts: Any) -> Any:
    """Each connected piece is a region, and crumbs go to the nearest."""
    pieces = label(parts + 1, connectivity=1)
    areas = np.bincount(pieces.ravel())
    crumbs = areas[pieces] < min(SMALLEST * pieces.size, areas.max())
    return pieces[tuple(distance_transform_edt(crumbs, return_distances=False, return_indices=True))]
