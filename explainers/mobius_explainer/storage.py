"""The saved form of an explanation: plain JSON with a format version."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from io import BytesIO
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image

from mobius_explainer.files import StrPath
from mobius_explainer.request import Request
from mobius_models.layout import ImageLayout, Layout, Span, TextLayout
from sparse_mobius import Recovery
lazy from sparse_mobius.drawn import Drawn

FORMAT = "mobius-explanation"
VERSION = 2
PLAIN_FIELDS: dict[str, type] = {
    "model": str,
    "target": str,
    "predicted_label": str,
    "scale": str,
    "base_value": float,
    "prediction": float,
    "mirrored": bool,
    "against": str,
}


def encode(fields: Mapping[str, Any], drawn: Drawn | None) -> dict[str, Any]:
    """The saved form of a Result's fields. `weighting` and `features` are there for other readers."""
    return {
        "format": FORMAT,
        "version": VERSION,
        **{name: kind(fields[name]) for name, kind in PLAIN_FIELDS.items()},
        "probability": None if fields["probability"] is None else float(fields["probability"]),
        "labels": [[int(index), label] for index, label in sorted(fields["labels"].items())],
        "notes": list(fields["notes"]),
        "request": fields["request"].to_dict(),
        "weighting": fields["request"].weighting,
        "features": fields["layout"].labels,
        "layout": _encode_layout(fields["layout"]),
        "recovery": fields["recovery"].to_dict(),
        "drawn": None if drawn is None else drawn.to_dict(),
    }


def decode(saved: object, source: str) -> tuple[dict[str, Any], Drawn | None]:
    """The fields of a Result, and its drawn model if that was saved. Unknown keys are ignored."""
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError(f'{source} is not a saved explanation: it has no "format": "{FORMAT}"')
    version = saved.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this release reads up to {VERSION}: "
            "upgrade mobius-explainer"
        )
    try:
        if version not in (1, VERSION):
            raise ValueError(f"its version is {version!r:.20}")
        fields = _fields(_from_version_1(saved) if version == 1 else saved)
        drawn = None if saved.get("drawn") is None else Drawn.from_dict(saved["drawn"])
        n = fields["recovery"].spectrum.n
        if drawn is not None and (drawn.n != n or not np.isfinite(drawn(np.ones((1, n), bool))).all()):
            raise ValueError(f"its drawn model is not one of {n} features")
        return fields, drawn
    except KeyError as error:
        raise ValueError(f"{source} is damaged: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, OSError) as error:
        raise ValueError(f"{source} is damaged: {error}") from error


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It held no request. What can be told of one is enough to attach and refine it."""
    request = {
        "target": saved["target"],
        "weighting": saved["weighting"],
        "method": saved["recovery"]["method"],
    }
    unknown: dict[str, Any] = {
        "probability": None,
        "labels": [],
        "mirrored": False,
        "against": "",
        "notes": [],
    }
    recovery = saved["recovery"] | {"weighting": saved["weighting"]}
    return saved | unknown | {"request": request, "recovery": recovery}


def _fields(saved: dict[str, Any]) -> dict[str, Any]:
    layout, recovery = _decode_layout(saved["layout"]), Recovery.from_dict(saved["recovery"])
    _plain("exact", saved["recovery"]["exact"], bool)
    if recovery.spectrum.n != len(layout.labels):
        raise ValueError(f"it has {len(layout.labels)} features, but terms for {recovery.spectrum.n}")
    if not np.isfinite(recovery.calls.values).all():
        raise ValueError("a call's value is not a number")
    probability = saved["probability"]
    return {
        **{name: _plain(name, saved[name], kind) for name, kind in PLAIN_FIELDS.items()},
        "probability": None if probability is None else _plain("probability", probability, float),
        "labels": {_plain("label", i, int): _plain("label", name, str) for i, name in saved["labels"]},
        "notes": tuple(_plain("note", note, str) for note in _plain("notes", saved["notes"], list)),
        "request": Request.from_dict(_plain("request", saved["request"], dict)),
        "layout": layout,
        "recovery": recovery,
    }


def read_json(path: StrPath) -> object:
    try:
        return json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        if (
            isinstance(error, json.JSONDecodeError)
            and error.doc.startswith("{", error.pos)
            and error.colno == 1
        ):
            raise ValueError(
                f"{path} holds several records: read each with Explanation.from_dict(json.loads(line))"
            ) from error
        raise ValueError(f"{path} is damaged, or not a saved explanation: not JSON ({error})") from error


def png_base64(pixels: NDArray[np.uint8] | NDArray[np.uint16]) -> str:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return b64encode(buffer.getvalue()).decode()


def _png_array(text: str) -> NDArray[Any]:
    try:
        return np.asarray(Image.open(BytesIO(b64decode(text)), formats=["PNG"]))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("its picture is not a readable PNG") from error


def _plain(name: str, value: Any, kind: type) -> Any:
    fits = type(value) in (int, float) and isfinite(value) if kind is float else isinstance(value, kind)
    if not fits:
        raise ValueError(f"its {name} is {value!r:.40}")
    return kind(value)


def _encode_layout(layout: Layout) -> dict[str, Any]:
    if isinstance(layout, ImageLayout):
        regions = png_base64(layout.regions.astype(np.uint16))
        return {"kind": "image", "pixels": png_base64(layout.pixels), "regions": regions}
    spans, unread = ([list(map(int, span)) for span in spans] for spans in (layout.spans, layout.unread))
    texts = {"texts": list(layout.texts), "replacements": list(layout.replacements)}
    return {"kind": "text", **texts, "spans": spans, "unread": unread}


def _decode_layout(saved: dict[str, Any]) -> Layout:
    if saved["kind"] == "image":
        pixels, regions = _png_array(saved["pixels"]), _png_array(saved["regions"])
        if pixels.shape != (*regions.shape, 3):
            raise ValueError(f"its picture has shape {pixels.shape}, but its regions {regions.shape}")
        return ImageLayout(pixels, regions.astype(np.int32))
    if saved["kind"] != "text":
        raise ValueError(f"its kind is {saved['kind']!r:.40}")
    texts = tuple(_plain("text", text, str) for text in saved["texts"])
    spans, unread = (
        tuple(Span(*(_plain("span", number, int) for number in span)) for span in saved[key])
        for key in ("spans", "unread")
    )
    for part, start, end in spans + unread:
        if not (0 <= part < len(texts) and 0 <= start <= end <= len(texts[part])):
            raise ValueError(f"its span {[part, start, end]} lies outside the text")
    replacements = tuple(_plain("replacement", words, str) for words in saved.get("replacements", ()))
    if len(replacements) not in (0, len(spans)):
        raise ValueError(f"it has {len(spans)} features, but {len(replacements)} replacements")
    return TextLayout(texts, spans, unread, replacements)
