import numpy as np
import pytest

from sparse_mobius.calls import Reason
from sparse_mobius.nearby.edits import flip, sufficient
from sparse_mobius.nearby.search import explore
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks, end_masks, random_masks
from sparse_mobius.spectrum import Spectrum


class Classifier:
    """Logits from masks, with f on a scale of the test's choice."""

    def __init__(self, logits, n, readout):
        self.logits, self.n, self.readout, self.batches = logits, n, readout, []
        self.label = logits(np.ones((1, n), bool)).argmax()

    def ask(self, masks, **_):
        self.batches.append(len(masks))
        logits = self.logits(masks)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        lead = logits[:, self.label] - np.delete(logits, self.label, 1).max(1)
        return self.readout(logits), {"decisions": np.c_[logits.argmax(1), 1 / odds.sum(1), lead]}


def binary(spectrum, readout=lambda logits: logits[:, 1]):
    return Classifier(lambda masks: np.c_[np.zeros(len(masks)), spectrum(masks)], spectrum.n, readout)


def random_spectrum(n, rng):
    pairs = {tuple(rng.choice(n, 2, replace=False)): rng.normal() for _ in range(n // 2)}
    return Spectrum({(): -1.0} | {(i,): rng.normal(0.5) for i in range(n)} | pairs, n)


def whole_table(model):
    queries = Queries(model, model.n, 1 << model.n)
    queries(all_masks(model.n))
    return queries.calls()


def explored(model, spectrum, count=24, seed=0, calls=60):
    rng, n = np.random.default_rng(seed), spectrum.n
    queries = Queries(model, n, calls + count + 2)
    queries(np.r_[end_masks(n), random_masks(n, calls, rng)])
    before = len(queries)
    explore(queries, spectrum, count, rng)
    assert len(queries) - before <= count
    assert (queries.calls().reasons[before:] == Reason.CHECK).all()
    return queries.calls()


def size(edit):
    return edit and len(edit.features)


def test_a_negation_is_the_flip_and_its_pair_is_sufficient():
    calls = whole_table(binary(Spectrum({(): 0.5, (0,): -1, (1,): -4, (0, 1): 9, (3,): 0.25}, 4)))
    assert (flip(calls).features, flip(calls).output, flip(calls).label) == ((0,), -3.25, 0)
    assert flip(calls).probability == pytest.approx(1 / (1 + np.exp(-3.25)))
    assert (sufficient(calls).features, sufficient(calls).output, sufficient(calls).label) == ((0, 1), 4.5, 1)


def test_a_label_that_never_changes_has_no_flip_and_needs_nothing():
    spectrum = Spectrum({(): 3.0}, 12)
    calls = explored(binary(spectrum), spectrum)
    assert flip(calls) is None
    assert sufficient(calls).features == ()


def test_everything_is_sufficient_at_worst():
    calls = whole_table(binary(Spectrum({(): -1, (0, 1, 2): 2}, 3)))
    assert sufficient(calls).features == (0, 1, 2)


def test_without_labels_all_calls_go_near_the_input():
    spectrum = random_spectrum(40, np.random.default_rng(0))
    calls = explored(spectrum, spectrum)
    assert flip(calls) is None
    assert sufficient(calls) is None
    assert len(calls) == 86
    assert set(calls.sizes[-24:]) == {36, 37, 38, 39}


@pytest.mark.parametrize(
    "readout",
    [
        lambda logits: logits[:, 1],
        lambda logits: -logits[:, 1],
        lambda logits: 1 / (1 + np.exp(-logits[:, 1])),
    ],
    ids=["the lead", "the other label", "a probability"],
)
def test_the_search_finds_the_smallest_edits(readout):
    found = 0
    for seed in range(6):
        model = binary(random_spectrum(11, np.random.default_rng(seed)), readout)
        table, masks = whole_table(model), all_masks(11)
        columns = [(), *((i,) for i in range(11))]
        fit = np.linalg.lstsq(np.c_[np.ones(len(masks)), masks], table.values)[0]
        calls = explored(model, Spectrum(zip(columns, fit, strict=True), 11), seed=seed)
        found += (size(flip(calls)) == size(flip(table))) + (
            size(sufficient(calls)) == size(sufficient(table))
        )
    assert found >= 11


def test_the_search_follows_the_lead_where_f_is_of_another_class():
    weights = np.zeros((30, 3))
    weights[[3, 17], 0], weights[20:, 2] = 2, 0.05
    model = Classifier(lambda masks: masks @ weights + [0, 1, -3], 30, lambda logits: logits[:, 2])
    calls = explored(model, Spectrum({(): -3} | {(i,): 0.05 for i in range(20, 30)}, 30))
    assert (flip(calls).features, flip(calls).label) == ((3, 17), 1)
    assert sufficient(calls).features == (3, 17)


def test_a_long_flip_is_found_in_few_batches():
    weights = np.random.default_rng(0).exponential(size=300)
    spectrum = Spectrum({(): -0.6 * weights.sum()} | {(i,): weight for i, weight in enumerate(weights)}, 300)
    model = binary(spectrum)
    fewest = np.searchsorted(np.cumsum(np.sort(weights)[::-1]), 0.4 * weights.sum()) + 1
    assert fewest > 30
    assert size(flip(explored(model, spectrum))) <= fewest + 1
    assert len(model.batches) <= 8


@pytest.mark.parametrize(("n", "count"), [(1, 5), (2, 5), (5, 24), (12, 0), (12, 1), (12, 3)])
def test_small_inputs_and_small_counts(n, count):
    spectrum = Spectrum({(): -1} | {(i,): 3 / n for i in range(n)}, n)
    assert flip(explored(binary(spectrum), spectrum, count, calls=8)).output <= 0


def test_an_edit_never_rests_on_a_rounded_call():
    spectrum = Spectrum({(): 0.01} | {(i,): 0.5 for i in range(1, 20)}, 20)

    class Rounding(Classifier):
        def ask(self, masks, rough=False, **_):
            return binary(Spectrum(dict(spectrum) | {(): -5.0}, 20) if rough else spectrum).ask(masks)

    queries, rng = Queries(Rounding(binary(spectrum).logits, 20, None), 20, 44), np.random.default_rng(0)
    queries(end_masks(20), Reason.CHECK)
    queries.start_fitting()
    queries(random_masks(20, 40, rng))
    assert flip(queries.calls()) is not None
    explore(queries, spectrum, 2, rng)
    assert flip(queries.calls()) is None
