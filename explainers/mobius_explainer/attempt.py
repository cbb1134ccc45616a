"""Attempt: one input put to a model, from its oracle to its explanation, with no paid call lost."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from mobius_explainer.base import AnyOracle, BaseExplainer
from mobius_explainer.explanation import Explanation
from mobius_explainer.files import digest
from mobius_explainer.paid import Paid, PaidCalls
from mobius_explainer.request import Request
from mobius_models import Oracle, RescaledError
from mobius_models.layout import TextLayout
from sparse_mobius import Calls, recover
from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.noise import MORE_REPEATS

QUIET_SECONDS = 2.0
"""Work shorter than this shows no progress bar."""
SAVE_SECONDS = 10.0
"""How often calls are saved to a folder, for a process that is killed or a worker that is let go."""
ENDS = 2
"""Calls that are not worth keeping alone: a wrong target shows after them, and should leave no files."""
REPEATS = 4
"""Calls beyond the budget that may ask a mask again, to notice noise or a changed model."""


class OtherModelError(ValueError):
    """Saved results are not those of this model, input or settings."""


@dataclass(eq=False)
class Attempt:
    model: BaseExplainer
    x: Any
    request: Request
    store: PaidCalls
    quiet: bool = False
    """Whether it is one of many rows, which share a progress bar and an announcement."""
    scale: str | None = None
    """That of saved results, which new calls must keep to."""
    purpose: str = ""
    """Keeps apart the calls of methods that are compared, so that each is timed with its own."""
    paid: tuple[Paid, Paid] = field(default_factory=lambda: ({}, {}))
    _next_save: float = 0.0

    @cached_property
    def f(self) -> AnyOracle:
        return self.model.oracle_for(self.x, self.request, self.paid, self.scale)

    @cached_property
    def _name(self) -> str:
        """Of the models and what they are given. It reads their weights, so it is made only when needed."""
        request = self.request
        models = [model.describe() for model in (self.model, request.against) if model]
        features = digest(getattr(request.features, "regions", request.features))
        in_file = isinstance(self.x, str | os.PathLike) and os.path.isfile(self.x)
        given = digest(self.x), in_file and digest(Path(self.x).read_bytes())
        return digest((models, given, features, request.reference, request.answer, self.purpose))

    def has_failed(self) -> bool:
        """Whether an earlier try left calls. They are read into `paid`."""
        return bool(self.store) and self.store.read(self._name, self.paid)

    @contextmanager
    def paying(self) -> Iterator[None]:
        """Start from the calls of an earlier failure. If the block fails, keep all calls for the next try."""
        found = self.has_failed()
        self._next_save = monotonic() + SAVE_SECONDS
        try:
            if found and not self._unchanged():
                self._forget()
                del self.f
            yield
        except BaseException:
            self.save()
            raise
        self._forget()

    def explain(self) -> Explanation:
        self.announce()
        with self.paying():
            return self.fit()

    def refine(self, earlier: Explanation, request: Request) -> Explanation:
        announce(self.model, self.request, request.most_calls - earlier.queries)
        with self.paying():
            return self._fit(request, earlier.recovery.calls)

    def announce(self, times: int = 1, more: int = 0) -> None:
        if self.quiet or not announcements(self.model, self.request, 1):
            return
        most = self.request.most_calls
        if self.request.answer is not True:  # which would call the model to cut the text
            masked = self.model.classifier_for(self.request).mask(self.x, self.request.features)
            table = 1 << len(masked.layout.labels)
            most, more = min(most, table + MORE_REPEATS), min(more, table)
        announce(self.model, self.request, times * most + more)

    def fit(self) -> Explanation:
        return self.on_settled_scale(lambda: self._fit(self.request, None))

    def on_settled_scale[T](self, work: Callable[[], T]) -> T:
        """Later outputs may show that the first were misread. The work then starts again, on paid calls."""
        for _ in range(3):
            try:
                return work()
            except RescaledError:
                vars(self).pop("f", None)
        return work()

    @contextmanager
    def progress(
        self, title: str, total: int | None = None, done: int = 0
    ) -> Iterator[Callable[[int], None]]:
        shown = self.model.progress and not self.quiet
        bar = shown and tqdm(
            desc=title, total=total, initial=done, unit=" calls", delay=QUIET_SECONDS, leave=False
        )

        def answered(calls: int) -> None:
            if bar is not False:
                bar.update(min(calls, total - bar.n) if total else calls)  # repeats may pass a whole table
            if self.store.folder and (start := monotonic()) > self._next_save:
                self.save()
                self._next_save = monotonic() + max(SAVE_SECONDS, 20 * (monotonic() - start))

        try:
            yield answered
        finally:
            if bar is not False:
                bar.close()

    def _fit(self, request: Request, earlier: Calls | None) -> Explanation:
        f = self.f
        total = min(request.budget, 1 << f.n) if isinstance(request.budget, int) else None
        with self.progress("Explaining", total, len(earlier or ())) as progress:
            recovery = recover(
                f,
                f.n,
                request,
                positions=f.positions,
                earlier=earlier,
                # A few hundred calls make matrices too small to repay a GPU's launches.
                device="cpu" if request.budget == "auto" else f.device,
                near_input=True,
                progress=progress,
            )
        if not self.quiet and announcements(self.model, self.request, 1):
            print(*f.notes(), sep="\n", file=sys.stderr)  # they say what was used
        decisions = recovery.calls.decisions
        predicted = np.zeros(0) if decisions is None else np.unique(decisions[:, 0])
        return Explanation(
            layout=f.layout,
            recovery=recovery,
            target=f.target,
            scale=f.scale,
            base_value=f.base_value,
            prediction=f.prediction,
            model=self.model.name,
            predicted_label=f.predicted_label,
            request=replace(request, against=None) if request.against else request,
            labels={index: f.decision_labels[index] for index in map(int, predicted[np.isfinite(predicted)])},
            probability=f.probability,
            mirrored=f.mirrored,
            against=self._other_name(),
            notes=tuple(f.notes()),
            resume=self.refine,
        )

    def _other_name(self) -> str:
        """A model that was fine-tuned in memory keeps the name of its base."""
        if (other := self.request.against) is None:
            return ""
        return "the other model" if other.name in ("", self.model.name) else str(other.name)

    def usage(self) -> Counter[str]:
        """The calls and tokens that servers have counted."""
        oracles = [self.f] if isinstance(self.f, Oracle) else [self.f.first, self.f.second]
        return sum((f.masked.usage() for f in oracles), Counter())

    def gives(self, masks: Masks, values: Floats, slack: float, again: bool = False) -> bool:
        """Whether the model gives these values. A noisy one need only come as near as it does to itself."""
        now = self.f.ask(masks, again=again)[0]
        if (gap := np.abs(now - values).max()) <= slack:
            return True
        spread = np.abs(np.vstack([self.f.ask(masks, again=True)[0] for _ in range(3)]) - now).max()
        return bool(gap <= 8 * spread)

    def _unchanged(self) -> bool:
        """A module is known by its weights. A function or a server may have changed under its name."""
        if all(model.classifier.module is not None for model in (self.model, self.request.against) if model):
            return True
        f = self.f
        slack = 0.005 * max(abs(f.prediction), abs(f.base_value))
        with suppress(RescaledError):
            return self.gives(np.ones((1, f.n), bool), np.array([f.prediction]), slack, again=True)
        return False

    def save(self) -> None:
        """Keep the calls made for the next try."""
        with suppress(Exception):  # the model's own error is the one to report
            if max(map(len, self.paid)) > ENDS:
                self.store.write(self._name, self.paid)

    def _forget(self) -> None:
        if "_name" in vars(self):
            self.store.drop(self._name)
        for calls in self.paid:
            calls.clear()


def announcements(model: BaseExplainer, request: Request, calls: int) -> list[str]:
    models = filter(None, (model, request.against))
    return [line for each in models if (line := each.classifier.announce(calls))]


def announce(model: BaseExplainer, request: Request, calls: int) -> None:
    """Tell the user of calls that leave the machine, before the first is made."""
    for line in announcements(model, request, calls + REPEATS):
        print(line, file=sys.stderr)


def attach(
    model: BaseExplainer, explanation: Explanation, image: Any, against: BaseExplainer | None, checks: int = 4
) -> Explanation:
    """The explanation with a link to the model, after asking its ends and `checks` other masks again."""
    if bool(explanation.against) != (against is not None):
        wanted = (
            f"pass against=, the explainer of {explanation.against}"
            if explanation.against
            else "drop against="
        )
        raise ValueError(f"to attach this explanation, {wanted}")
    layout, calls = explanation.layout, explanation.recovery.calls
    x = image
    features: Any = layout
    if isinstance(layout, TextLayout):
        x = layout.texts if len(layout.texts) == 2 else layout.texts[0]
        features = explanation.request.features if layout.replacements else layout.spans
    request = replace(explanation.request, against=against)

    spread = np.linspace(0, len(calls) - 1, checks + 2)[1:-1].astype(int)
    rows = np.unique([calls.sizes.argmin(), calls.sizes.argmax(), *spread])
    # Another device, or a cheaper path, rounds otherwise.
    slack = 0.02 * np.ptp(calls.values) + 1e-6 * np.abs(calls.values).max() + 5 * explanation.recovery.noise
    # A file of version 1 has only the target's name, which two labels may share.
    twins = [i for i, label in enumerate(model.classifier.labels or ()) if label == request.target]
    for target in twins if len(twins) > 1 else [request.target]:
        asked = replace(request, target=target, features=features)
        attempt = Attempt(model, x, asked, model.paid_calls, scale=explanation.scale)
        with suppress(RescaledError):
            if attempt.f.n == calls.n and attempt.gives(calls.masks_at(rows), calls.values[rows], slack):
                # Each oracle reduces states in its own way, so those of another cannot be mixed with its own.
                recovery = replace(explanation.recovery, calls=replace(calls, states={}))
                kept = replace(explanation.request, target=target)
                return replace(explanation, recovery=recovery, request=kept, resume=attempt.refine)
    raise OtherModelError("the explanation was made with another model, input, scale or way of hiding")
