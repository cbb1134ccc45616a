"""One pass over a run's explanations, counting the terms that they share."""

import sqlite3
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import groupby
from statistics import fmean

from mobius_explainer.datasets.findings import Blamed, Findings, Mistake, Recurring
from mobius_explainer.datasets.labels import match_labels
from mobius_explainer.datasets.results import Explanations
from mobius_explainer.datasets.rows import as_label
from mobius_explainer.datasets.store import Manifest
from mobius_explainer.explanation import Explanation
from mobius_explainer.rows import Row, term_name
from mobius_explainer.wording import count, one_line
from mobius_models.layout import TextLayout
from mobius_models.scales import find_target

EXAMPLES = 3
TERMS_BLAMED = 3
LABELS_LISTED = 6
PUNCTUATION = ".,;:!?\"'()[]…“”‘’«»。、，！？"


class _Tally:
    """Terms are the same when their words are, in the same order, whatever their case and punctuation.

    Most occur once, and there are ten for each row, so they wait in a temporary database and not in memory.
    """

    def __init__(self, any_partner: bool = False) -> None:
        self._any_partner = any_partner
        """Whether an interaction counts for each of its words, whatever the others are."""
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE terms (toward, key, size, name, row, value)")
        weakref.finalize(self, self._database.close)

    def add(self, row: int, explanation: Explanation, terms: list[Row], sign: int, toward: str) -> None:
        layout = explanation.layout
        if not isinstance(layout, TextLayout):
            return  # one image's regions are not another's
        words = [
            unicodedata.normalize("NFC", one_line(label).strip(PUNCTUATION) or one_line(label))
            + " (2nd)" * span.part
            for label, span in zip(layout.labels, layout.spans, strict=True)
        ]
        for term in terms:
            names, size = [term_name(term.features, words)], len(term.features)
            if self._any_partner:
                names, size = [f"{words[feature]} × …" for feature in term.features if size > 1], 2
            records = ((toward, name.casefold(), size, name, row, sign * term.value) for name in names)
            self._database.executemany("INSERT INTO terms VALUES (?, ?, ?, ?, ?, ?)", records)

    def recurring(self) -> list[Recurring]:
        """Those in two rows or more, by the sum of their squared effects. A row counts once."""
        by_row = self._database.execute(
            "SELECT toward, key, size, max(name), row, avg(value) FROM terms "
            "GROUP BY toward, key, size, row ORDER BY toward, key, size, row"
        )
        found = []
        for (toward, _, order), group in groupby(by_row, lambda record: record[:3]):
            *_, names, rows, values = zip(*group, strict=True)
            if len(rows) > 1:
                strongest = nlargest(EXAMPLES, zip(rows, values, strict=True), key=lambda pair: abs(pair[1]))
                raising, examples = sum(value > 0 for value in values), [row for row, _ in strongest]
                name = max(names)  # in lower case, if it ever is
                term = Recurring(name, order, toward, len(rows), raising, fmean(values), examples)
                found.append((sum(value**2 for value in values), term))
        return [term for _, term in sorted(found, key=lambda pair: -pair[0])]


def gather(
    results: Explanations,
    run: Manifest,
    target: str | int | None,
    true_labels: Iterable[object] | None,
    most_terms: int,
) -> Findings:
    if not results.explained:
        raise ValueError(f"there is nothing to sum up: {results}")
    given = run.true_labels if true_labels is None else [as_label(label) for label in true_labels]
    if true_labels is not None and len(given) != len(results):
        raise ValueError(
            f"true_labels must have one label for each of {len(results):,} rows; got {len(given):,}"
        )
    class_names = run.class_names if true_labels is None else []
    matched = match_labels(filter(None, given), class_names, run.labels) if len(run.labels) > 1 else {}
    target = run.settings["target"] if target is None else target
    toward = None if target is None else run.labels[find_target(target, run.labels)]
    toward = toward or (run.labels[-1] if run.mirrored else None)

    everywhere, hubs, in_mistakes = _Tally(), _Tally(any_partner=True), _Tally()
    shares = defaultdict[int, float](float)
    mistakes, labelled, counted, r2, targets = [], 0, 0, 0.0, set()
    for row, explanation in results.items():
        flipped = toward not in (None, explanation.target)
        if flipped and not run.mirrored:
            continue
        shown = explanation.breakdown(most_terms)
        terms = [term for term in shown.terms if term.settled]
        counted, r2 = counted + 1, r2 + shown.r2
        targets.add(toward or explanation.target)
        for tally in everywhere, hubs:
            tally.add(row, explanation, terms, -1 if flipped else 1, toward or explanation.target)
        size = sum(abs(term.value) for term in terms)
        for term in terms:
            shares[len(term.features)] += abs(term.value) / size

        truth, predicted = matched.get(given[row] or "") if given else None, explanation.predicted_label
        labelled += truth is not None
        if truth not in (None, predicted):
            # What raises the predicted label, or lowers the true one, speaks for the mistake.
            sign = {predicted: 1, truth: -1}.get(explanation.target, 0)
            blamed = [term for term in terms if sign * term.value > 0]
            in_mistakes.add(row, explanation, blamed, sign, predicted)
            named = [Blamed(t.name, sign * t.value, t.features) for t in blamed[:TERMS_BLAMED]]
            mistakes.append(Mistake(row, truth or "", predicted, sign * explanation.prediction, named))
    if not counted:
        raise ValueError(f"no row was explained for {toward!r}: give that target to explain_many")

    notes = [
        f"Each row counts with those of its {most_terms} drawn terms whose sign the calls settle. "
        f"The drawn terms have a mean R² of {r2 / counted:z.2f}."
    ]
    if counted < results.explained:
        notes.append(f"Left out: {count(results.explained - counted, 'row')} explained for other labels.")
    if len(targets) > 1:
        notes.append("Each row explains its predicted label. Give the run a target to sign all toward one.")
    recurring = everywhere.recurring()
    return Findings(
        results=results,
        model=explanation.model,
        target=targets.pop() if len(targets) == 1 else None,
        scale=explanation.scale,
        rows=counted,
        labelled=labelled,
        interactions=[term for term in recurring if term.order > 1],
        hubs=hubs.recurring(),
        words=[term for term in recurring if term.order == 1],
        order_shares={order: shares[order] / sum(shares.values()) for order in sorted(shares)},
        mistakes=sorted(mistakes, key=lambda mistake: -mistake.output),
        misleading=in_mistakes.recurring(),
        notes=notes + _label_notes(given, matched, run.labels),
    )


def _label_notes(given: Sequence[str | None], matched: dict[str, str], labels: list[str]) -> list[str]:
    def listed(items: Iterable[str]) -> str:
        names = sorted(set(items))
        return one_line(", ".join(names[:LABELS_LISTED])) + ", …" * (len(names) > LABELS_LISTED)

    if given and len(labels) == 1:
        return ["The model gives one score and no label, so the true labels are not used."]
    notes = []
    if renamed := [
        f"{value} is {label}" for value, label in matched.items() if value.lower() != label.lower()
    ]:
        notes.append(f"True labels: {listed(renamed)}.")
    if strange := [value for value in given if value is not None and value not in matched]:
        notes.append(
            f"Not judged: {count(len(strange), 'row')} labelled {listed(strange)}, "
            f"as the model's labels are {listed(labels)}."
        )
    return notes
