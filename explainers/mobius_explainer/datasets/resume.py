"""Whether a run may go on from what is stored, and with which settings."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from mobius_explainer.attempt import REPEATS, OtherModelError, announce, attach
from mobius_explainer.datasets.rows import Row, Rows
from mobius_explainer.datasets.store import MAX_ROWS, Manifest, Store
from mobius_explainer.datasets.workers import Job
from mobius_explainer.explanation import Explanation
from mobius_explainer.files import digest
from mobius_explainer.wording import count

FUNCTION_ROWS, OTHER_ROWS = 256, 4
"""How many stored rows are asked again, at three calls each. A function may hold anything. A module is also
known by its weights, and a served model's calls cost money."""
RELEASED_REGIONS = 40


def resumed(
    store: Store, job: Job, given: frozenset[str], rows: Rows, limit: int | None
) -> tuple[Job, Manifest]:
    """The job and the manifest to go on with. This writes nothing."""
    stored = list(store)
    before = store.manifest if stored else Manifest()
    inherited = {name: value for name, value in before.defaults.items() if name not in given}
    job = replace(job, request=replace(job.request, **inherited))
    manifest = replace(before, settings=_settings(job), class_names=rows.class_names)
    if before.defaults and manifest.settings["features"] in (None, "superpixels") and _of_images(store):
        job = replace(job, request=replace(job.request, features=RELEASED_REGIONS))
    for name, was in before.settings.items():
        now = manifest.settings.get(name)
        if name == "model" and before.released:  # which knew less of a model
            now = {key: manifest.settings[name].get(key) for key in was}
        if now != was:
            other = "of another model" if name == "model" else "with other settings"
            raise OtherModelError(f"a run {other}, {name}={was!r:.200} and not {now!r:.200}")
    _read_rows(manifest, store, rows, limit)
    classifier = job.model.classifier
    most = FUNCTION_ROWS if classifier.module is None and not classifier.announce(1) else OTHER_ROWS
    sample = {stored[i] for i in np.linspace(0, len(stored) - 1, min(most, len(stored))).astype(int)}
    left = manifest.rows - sum(row < manifest.rows for row in stored) - len(manifest.skipped)
    announce(job.model, job.request, left * (job.request.most_calls + REPEATS) + 12 * len(sample))
    if not stored:
        return job, manifest

    ways, manifest.released = [before.hide], False
    if before.released and job.model.options.hide is None:
        ways.append("mask")  # as pairs of texts were
    for hide in ways:
        checked = (row for row in islice(rows, stored[-1] + 1) if row.number in sample)
        with suppress(OtherModelError):
            return _replayed(job, hide, store, checked), replace(manifest, hide=hide)
    raise OtherModelError("a run of another model, whose outputs differ")


def _of_images(store: Store) -> bool:
    return bool(store.read(next(iter(store)))["layout"]["kind"] == "image")


def _settings(job: Job) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.item() if getattr(value, "ndim", None) == 0 else digest(value)

    request = job.request
    others = {"features": request.features, "against": request.against and request.against.describe()}
    return dict(json.loads(json.dumps(job.description | request.to_dict() | others, default=plain)))


def _read_rows(manifest: Manifest, store: Store, rows: Rows, limit: int | None) -> None:
    """Note the labels and the empty rows, and check the explained ones."""
    labels, manifest.skipped, seen, last = [], [], 0, max(store, default=-1)
    for seen, row in enumerate(islice(rows, limit and max(limit, last + 1)), 1):
        if seen > MAX_ROWS:
            raise ValueError(f"a run takes at most {MAX_ROWS:,} rows: give a limit, or split the input")
        if row.number in store and store.read(row.number).get("input") != row.digest():
            raise OtherModelError(f"a run on other input, row {row.number} being different")
        if limit is None or row.number < limit:
            labels.append(row.label)
            manifest.skipped += [row.number] * (row.x is None)
    if seen <= last:
        raise OtherModelError(f"a run on other input, with more than {count(seen, 'row')}")
    manifest.rows, manifest.true_labels = len(labels), labels if any(labels) else []


def _replayed(job: Job, hide: str | None, store: Store, rows: Iterable[Row]) -> Job:
    """The job with this way of hiding and these rows' scale, if its model gives their stored outputs."""
    model, scale = job.model.hiding(hide) if hide else job.model, None
    for row in rows:
        saved = Explanation.from_dict(store.read(row.number))
        attach(model, saved, row.input, job.request.against, checks=1)
        scale = scale or (saved.scale if np.ptp(saved.recovery.calls.values) else None)
    return replace(job, model=model, scale=scale, description=model.describe())
