"""What an oracle answers, and what it pays for."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from mobius_models import Options, Oracle, as_classifier
from mobius_models.insides.readers import AttentionReader
from sparse_mobius.sampling import all_masks

WORDS = ["never", "fails", "to", "impress"]


@pytest.fixture(scope="module")
def three():
    """A classifier of three classes, and its own logits on every mask of WORDS."""
    pair = tiny.encoder(tiny.NLI, initializer_range=1.0)
    own = [tiny.logits(*pair, " ".join(np.where(mask, WORDS, "[MASK]"))) for mask in all_masks(4)]
    centre = np.mean(own, axis=0)  # without it, so that each class wins somewhere
    pair[0].classifier.bias.data -= torch.from_numpy(centre).float()
    return as_classifier(*pair), own - centre


def test_decisions_are_the_label_its_probability_and_the_first_labels_lead(three):
    classifier, own = three
    f, first = Oracle(classifier, " ".join(WORDS), target=0), own[-1].argmax()
    lead = own[:, first] - np.delete(own, first, axis=1).max(1)
    expected = np.stack([own.argmax(1), softmax(own, axis=1).max(1), lead], axis=1)
    assert (lead < 0).any()
    assert f.ask(all_masks(4))[1]["decisions"] == pytest.approx(expected, abs=1e-3)
    assert (f.probability, f.mirrored) == (pytest.approx(expected[-1, 1], abs=1e-4), False)


def test_a_pair_of_targets_is_the_log_of_their_odds(three):
    classifier, own = three
    f = Oracle(classifier, " ".join(WORDS), target=("Entailment", 0))
    assert (f.target, f.index) == ("entailment vs contradiction", (2, 0))
    assert f(all_masks(4)) == pytest.approx(own[:, 2] - own[:, 0], abs=1e-3)
    with pytest.raises(ValueError, match="two different ones"):
        Oracle(classifier, "good", target=(0, "contradiction"))


def test_one_probability_decides_between_two_labels():
    options = Options(labels=("ham", "spam"))
    f = Oracle(
        as_classifier(
            lambda texts: [expit(2 * ("win" in t) - 3 * ("mum" in t)) for t in texts], None, options
        ),
        "win mum",
    )
    assert (f.target, f.predicted_label, f.probability) == ("spam", "ham", pytest.approx(expit(1)))
    label, share, lead = f.ask([[1, 0]])[1]["decisions"][0]
    assert (f.decision_labels[int(label)], share, lead) == (
        "spam",
        pytest.approx(expit(2)),
        pytest.approx(-2),
    )


def test_the_same_input_is_never_sent_twice():
    sent = []
    explanation = MobiusExplainer(lambda texts: sent.extend(texts) or [-1.5 * t.count("bad") for t in texts])(
        "bad bad bad"
    )
    assert sorted(sent) == ["", "bad", "bad bad", "bad bad bad"]
    assert dict(explanation.spectrum) == {(0,): -1.5, (1,): -1.5, (2,): -1.5}


def test_an_error_loses_no_batch_and_again_asks_past_what_was_paid():
    sent, paid, counts = [], {}, []

    def frail(texts):
        if len(sent) == 258 and not counts:
            raise KeyboardInterrupt
        sent.extend(texts)
        return [len(text) for text in texts]

    classifier, text = as_classifier(frail), "a b c d e f g h i"
    with pytest.raises(KeyboardInterrupt):
        Oracle(classifier, text, paid=paid)(all_masks(9))
    f = Oracle(classifier, text, paid=paid)
    values, _ = f.ask(all_masks(9), progress=counts.append)
    assert len(sent) == len(set(sent)) == sum(counts) == 512
    assert (f.ask(all_masks(9)[5:7], again=True)[0] == values[5:7]).all()
    assert len(sent) == 514


def test_running_out_of_memory_while_states_are_read_gives_the_same_result(monkeypatch):
    def observed():
        f = Oracle(as_classifier(*tiny.encoder()), "her acting never fails to impress a film", white_box=True)
        return f.observe(all_masks(8)[1:100])

    values, states = observed()
    read = AttentionReader.read

    def scarce(self, recorder, batch, present):
        if batch > 10:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return read(self, recorder, batch, present)

    monkeypatch.setattr(AttentionReader, "read", scarce)
    again, reread = observed()
    assert again == pytest.approx(values, abs=1e-5)
    assert np.abs(reread["softmax"]) == pytest.approx(np.abs(states["softmax"]), abs=0.02)
