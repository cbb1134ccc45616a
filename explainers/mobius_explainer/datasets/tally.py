"""One pass over a run's explanations, which gathers their findings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mobius_explainer.breakdown import DISPLAY_LIMIT, break_down
from mobius_explainer.datasets.counting import Counted, Counting
from mobius_explainer.datasets.findings import Findings
from mobius_explainer.datasets.labels import Matching, match_labels
from mobius_explainer.datasets.recurring import Surroundings, Tally, plain_names
from mobius_explainer.datasets.rows import as_label
from mobius_explainer.datasets.store import Manifest
from mobius_explainer.overview import Blamed, Flip, Mistake, Recurring
from mobius_explainer.result import Result
from mobius_explainer.wording import count
from mobius_models.layout import TextLayout
from mobius_models.scales import find_target
from sparse_mobius.checks import whole_number

TERMS_BLAMED = 3


class _Totals:
    def __init__(self) -> None:
        self.terms, self.hubs, self.swaps, self.surroundings = Tally(), Tally(), Tally(), Surroundings()
        self.shares = defaultdict[int, float](float)
        self.flips: list[Flip] = []
        self.predictions: dict[int, str] = {}
        self.decided: set[str] = set()
        self.targets, self.nouns, self.r2 = set[str](), Counter[str](), 0.0

    def add(self, row: int, result: Result, counted: Counted) -> None:
        layout, (shown, terms, toward, _) = result.layout, counted
        self.predictions[row] = result.predicted_label
        self.targets.add(toward)
        self.decided.update(result.labels.values() if result.predicted_label else ())
        self.nouns[shown.noun] += 1
        self.r2 += shown.r2
        if size := sum(abs(term.value) for term in terms):
            for term in terms:
                self.shares[len(term.features)] += abs(term.value) / size
        if (flip := result.flip()) and len(flip.features) == 1:
            [feature] = flip.features
            sides = layout.sides(feature) if isinstance(layout, TextLayout) and layout.replacements else None
            self.flips.append(Flip(row, shown.names[feature], feature, flip.label, flip.probability, sides))
        if not isinstance(layout, TextLayout):
            return  # one image's regions are not another's
        names = plain_names(layout)
        if layout.replacements:
            self.surroundings.add(row, layout, terms, toward)
        for place, term in enumerate(terms):
            parts = [names[feature] for feature in term.features]
            tally = self.swaps if layout.replacements and len(parts) == 1 else self.terms
            tally.add(row, place, parts, term.value, toward, term.kind)
            for part in parts if len(parts) > 1 else ():
                self.hubs.add(row, place, [part, "…"], term.value, toward)


def gather(
    results: Sequence[Result | None],
    run: Manifest,
    target: str | int | None,
    true_labels: Iterable[object] | None,
    most_terms: int,
) -> Findings:
    given, stated = _true_labels(true_labels, run, len(results))
    most_terms = whole_number("terms", most_terms, 0, DISPLAY_LIMIT)
    counting = Counting(_direction(target, run), run.mirrored, most_terms)
    totals, explained, example = _Totals(), 0, None
    for row, result in enumerate(results):
        explained += result is not None
        if result is not None and (counted := counting.of(result)):
            totals.add(row, result, counted)
            example = result
    if not explained:
        raise ValueError(f"there is nothing to sum up: {results}")
    if example is None:
        raise ValueError(f"no row was explained for {counting.toward!r}: give that target to explain_many")

    labels = run.labels
    if len(labels) == 1:  # one score that decides between two labels speaks for the second
        labels = sorted(totals.decided - set(labels)) + labels
    truths = {row: value for row in totals.predictions if given and (value := given[row]) is not None}
    if truths and (example.against or len(labels) < 2):
        cause = "Two models are compared" if example.against else "The model gives one score and no label"
        matching = Matching({}, [f"{cause}, so the true labels are not used."])
    else:
        pairs = Counter((value, totals.predictions[row]) for row, value in truths.items())
        own_names = true_labels is None or stated is not None
        matching = match_labels(pairs, run.class_names if own_names else [], labels, stated)
    judged = {row: matching.labels[value] for row, value in truths.items() if value in matching.labels}
    wrong = {row: truth for row, truth in judged.items() if truth != totals.predictions[row]}
    mistakes, misleading = _blame(results, wrong, counting)

    one = next(iter(totals.targets)) if len(totals.targets) == 1 else None
    quantity, legend = example.scale, ("counts for the label named beside it", "counts against that label")
    if one is not None:
        words = break_down(replace(example, target=one), 0)
        quantity, legend = words.quantity, words.legend
    terms, rows = totals.terms.recurring(), len(totals.predictions)
    return Findings(
        results=results,
        counting=counting,
        model=example.model,
        target=one,
        scale=example.scale,
        quantity=quantity,
        legend=legend,
        noun=totals.nouns.most_common(1)[0][0],
        rows=rows,
        labelled=len(judged),
        swaps=totals.swaps.recurring(least_rows=1),
        contexts=totals.surroundings.recurring(),
        interactions=[term for term in terms if term.order > 1],
        hubs=totals.hubs.recurring(),
        words=[term for term in terms if term.order == 1],
        order_shares={k: share / sum(totals.shares.values()) for k, share in sorted(totals.shares.items())},
        flips=sorted(totals.flips, key=lambda flip: -(flip.probability or 0)),
        mistakes=mistakes,
        misleading=misleading,
        notes=[*_notes(totals, explained, most_terms, example), *matching.notes],
    )


def _direction(target: str | int | None, run: Manifest) -> str | None:
    """None where each row keeps its own."""
    own = run.settings["target"]
    if isinstance(own, list | tuple):
        if target is not None:
            raise ValueError("this run explains the odds of two labels, so its findings take no target")
        return None
    target = own if target is None else target
    if target is None:
        return run.labels[-1] if run.mirrored else None
    return run.labels[find_target(target, run.labels)]


def _true_labels(
    true_labels: Iterable[object] | None, run: Manifest, rows: int
) -> tuple[Sequence[str | None], dict[str, Any] | None]:
    """Each row's, and what the user says that they stand for."""
    if isinstance(true_labels, Mapping):
        if not any(run.true_labels):
            raise ValueError("a matching of labels needs true labels: give the run a label column")
        return run.true_labels, {str(value).strip(): label for value, label in true_labels.items()}
    given = run.true_labels if true_labels is None else [as_label(label) for label in true_labels]
    if true_labels is not None and len(given) != rows:
        raise ValueError(f"true_labels must have one label for each of {rows:,} rows; got {len(given):,}")
    return given, None


def _blame(
    results: Sequence[Result | None], wrong: Mapping[int, str], counting: Counting
) -> tuple[list[Mistake], list[Recurring]]:
    """The mistakes, and the terms that recur behind them."""
    mistakes, tallies = [], defaultdict[int, Tally](Tally)
    for row, truth in wrong.items():
        if (result := results[row]) is None or (counted := counting.of(result)) is None:
            continue
        # What raises the predicted label, or lowers the true one, speaks for the mistake.
        predicted = result.predicted_label
        ways = {predicted: 1, truth: -1, f"{predicted} vs {truth}": 1, f"{truth} vs {predicted}": -1}
        way = ways.get(result.target, 0)
        sign = way * counted.sign
        blamed = {place: term for place, term in enumerate(counted.terms) if sign * term.value > 0}
        if isinstance(result.layout, TextLayout):
            names = plain_names(result.layout)
            for place, term in blamed.items():
                parts = [names[feature] for feature in term.features]
                tallies[sign].add(row, place, parts, term.value, counted.toward, term.kind)
        named = [Blamed(t.name, t.value, t.features, t.kind, place) for place, t in blamed.items()]
        confidence = result.probability or 0, way * result.prediction
        mistakes.append((confidence, Mistake(row, truth, predicted, counted.toward, named[:TERMS_BLAMED])))
    mistakes.sort(key=lambda pair: pair[0], reverse=True)
    recurring = [term for tally in tallies.values() for term in tally.recurring()]
    return [mistake for _, mistake in mistakes], sorted(recurring, key=lambda term: -term.rows * term.mean**2)


def _notes(totals: _Totals, explained: int, most_terms: int, example: Result) -> Iterator[str]:
    rows = len(totals.predictions)
    if example.request.reference is not None:
        yield "A swap's effect is that of making it alone in the reference. Every row counts, even at zero."
    else:
        yield (
            f"Findings use each row's {most_terms} largest plotted terms. "
            "A term is left out if its 90% interval includes zero."
        )
    yield f"The rows' pictures have a mean R² of {totals.r2 / rows:z.2f}."
    if rows < explained:
        yield f"Left out: {count(explained - rows, 'row')} explained for other labels."
    if len(totals.targets) > 1:
        yield "Each row explains its predicted label. Give the run a target to sign all toward one."
