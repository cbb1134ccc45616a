"""What recurs across many rows, as one value with the wording that its table, plot and page share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mobius_explainer.breakdown import DISPLAY_LIMIT
from mobius_explainer.rows import KINDS
from mobius_explainer.wording import count, number_format, one_line, percent, shortened
from sparse_mobius.arrays import Term
from sparse_mobius.checks import whole_number

EXAMPLES = 3


class Recurring(NamedTuple):
    name: str
    order: int
    toward: str
    """The label that a positive effect raises."""
    raising: int
    """In how many of its rows the effect is positive."""
    mean: float
    found_in: Sequence[int]
    """All its rows, from where it is strongest."""
    places: Sequence[Sequence[int]]
    """Which of each of those rows' terms it stands for."""
    kind: str = ""
    """For an interaction, the key of `KINDS` that it has most often."""
    elsewhere: float | None = None
    """For a swap beside some words, its mean effect without them."""

    @property
    def rows(self) -> int:
        return len(self.found_in)

    @property
    def examples(self) -> list[int]:
        return list(self.found_in[:EXAMPLES])

    @property
    def tally(self) -> str:
        """Its count of rows, and how they split if they disagree on the sign."""
        return count(self.rows, "row") + f", {self.raising:,} with +" * (0 < self.raising < self.rows)


class Blamed(NamedTuple):
    name: str
    value: float
    features: Term
    kind: str
    place: int
    """Among its row's terms."""


class Mistake(NamedTuple):
    row: int
    true_label: str
    predicted_label: str
    toward: str
    terms: list[Blamed]
    """The largest that speak for the wrong label. A positive one raises `toward`."""

    @property
    def outcome(self) -> str:
        return one_line(f"is {self.true_label}, but predicted {self.predicted_label}")


class Flip(NamedTuple):
    """A row whose label changes when one feature is hidden."""

    row: int
    name: str
    feature: int
    label: str
    """What it turns into."""
    probability: float | None
    sides: tuple[str, str] | None = None
    """With a reference, its words there and the row's."""

    @property
    def outcome(self) -> str:
        sure = "" if self.probability is None else f" ({percent(self.probability)})"
        quoted = [f"'{shortened(words, 60)}'" for words in self.sides or [self.name]]
        edit = "with " + " in place of ".join(quoted) if self.sides else f"without {quoted[0]}"
        return one_line(f"turns {self.label}{sure} {edit}")


class Section(NamedTuple):
    kind: str
    title: str
    terms: list[Recurring]


@dataclass(frozen=True, repr=False)
class Overview:
    model: str
    target: str | None
    """The label toward which all effects are signed. None where rows explain different ones of many."""
    scale: str
    quantity: str
    """What the values are, such as "POSITIVE (log-odds)"."""
    legend: tuple[str, str]
    """What a positive and a negative value do, such as "counts for POSITIVE"."""
    noun: str
    """What one feature is called."""
    rows: int
    labelled: int
    """How many rows have a true label."""
    swaps: list[Recurring]
    """With references: every swap, by the sum of its squared effects, as in the other lists."""
    contexts: list[Recurring]
    """With references: the words beside which a swap has another effect than elsewhere, beyond chance."""
    interactions: list[Recurring]
    """Those in two rows or more, in any order of their words."""
    hubs: list[Recurring]
    """Words that interact, with whatever partners. A negation recurs where its exact pairs do not."""
    words: list[Recurring]
    order_shares: dict[int, float]
    """Each order's share of a row's absolute effects, averaged over the rows."""
    flips: list[Flip]
    """The surest of their new label first."""
    mistakes: list[Mistake]
    """The most confident first."""
    misleading: list[Recurring]
    """The terms that speak for the wrong label in two mistakes or more."""
    notes: list[str]

    @property
    def title(self) -> str:
        return f"{self.quantity}, over {count(self.rows, 'row')}"

    @property
    def direction(self) -> str:
        return f"A value with + {self.legend[0]}, and one with − {self.legend[1]}."

    @property
    def verdict(self) -> str:
        return f"Wrong predictions: {len(self.mistakes):,} of {count(self.labelled, 'labelled row')}"

    @property
    def flip_verdict(self) -> str:
        action = "undone" if self.swaps else "hidden"
        return f"Rows whose label flips with one {self.noun} {action}: {len(self.flips):,} of {self.rows:,}"

    @property
    def absences(self) -> list[str]:
        """What was looked for and not found."""
        if self.swaps:
            return ["No word was found, beyond chance, to change a swap's effect."] * (not self.contexts)
        return ["No interaction recurs."] * (not self.interactions)

    @property
    def shares(self) -> dict[str, float]:
        """`order_shares` by name, where they say something."""
        if self.swaps and len(self.order_shares) == 1:
            return {}  # each row has one swap, so there is nothing to share
        names = {1: f"single {self.noun}s", 2: "pairs"}
        return {names.get(order, f"groups of {order}"): share for order, share in self.order_shares.items()}

    def sections(self, max_display: int | None = None) -> list[Section]:
        """The lists of recurring terms that are not empty."""
        if max_display is not None:
            whole_number("max_display", max_display, 0, DISPLAY_LIMIT)
        nouns = f"{self.noun}s"
        sections = (
            ("swap", "Swaps, from the reference's words to the row's", self.swaps),
            ("context", "Words beside which a swap has another effect", self.contexts),
            ("interaction", "Interactions that recur", self.interactions),
            ("hub", f"{nouns.capitalize()} that interact, with any partner", self.hubs),
            ("word", f"Single {nouns} that recur", self.words),
            ("misleading", "Terms that recur behind wrong predictions", self.misleading),
        )
        return [
            Section(kind, title, shown) for kind, title, terms in sections if (shown := terms[:max_display])
        ]

    def number(self, value: float) -> str:
        first = [terms[0].mean for terms in (self.swaps, self.interactions, self.hubs, self.words) if terms]
        first += [mistake.terms[0].value for mistake in self.mistakes[:1] if mistake.terms]
        return format(value, number_format(max(map(abs, first), default=abs(value))))

    def note(self, term: Recurring) -> str:
        """What stands beside a term's name."""
        notes = [KINDS[term.kind]] if term.kind else []
        notes += [] if term.elsewhere is None else [f"{self.number(term.elsewhere)} elsewhere"]
        notes += [] if self.target else [f"toward {one_line(term.toward)}"]
        return "; ".join(notes)
