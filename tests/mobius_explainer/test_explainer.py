import json
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import tiny_models as tiny
import word_models
from mobius_explainer import Explanation, MobiusExplainer, attempt

LONG = "her acting never fails to impress but this film is not good"


class Counting:
    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [np.tanh(len(text) / 30) + ("never fails" in text) for text in texts]


def test_the_talks_sentence_with_the_real_model(sentiment_explainer):
    explanation = sentiment_explainer(tiny.SENTENCE, target="positive")
    assert (explanation.queries, explanation.exact) == (64, True)
    assert (explanation.target, explanation.predicted_label) == ("POSITIVE", "POSITIVE")
    assert (explanation.prediction, explanation.base_value) == pytest.approx((8.38, -0.81), abs=0.02)
    terms = [explanation.spectrum[term] for term in [(2,), (3,), (2, 3), (2, 3, 5)]]
    assert terms == pytest.approx([-3.73, -6.60, 19.13, 12.07], abs=0.02)


def test_a_long_review_with_the_real_model(sentiment_explainer):
    f = sentiment_explainer.oracle("a good film " * 300)
    assert (f.n, len(f.layout.unread)) == (510, 1)


def test_a_table_takes_exactly_its_calls():
    model = Counting()
    explanation = MobiusExplainer(model)(tiny.SENTENCE)
    assert len(set(model.seen)) == explanation.queries == 64
    assert len(model.seen) <= 64 + 2  # two are asked again, to notice noise
    assert explanation.shapley_values().sum() == pytest.approx(
        explanation.prediction - explanation.base_value
    )


@pytest.mark.parametrize("method", ["auto", "smt", "adaptive"])
def test_the_model_sees_no_more_than_the_budget(method):
    model = Counting()
    explanation = MobiusExplainer(model)(LONG, budget=48, method=method)
    assert len(set(model.seen)) == explanation.queries
    assert len(model.seen) <= 48


def test_one_word_is_exact(text_model_folder):
    explanation = MobiusExplainer(text_model_folder)("great")
    assert (explanation.features, explanation.exact, explanation.queries) == (["great"], True, 2)
    assert explanation.spectrum[0,] == pytest.approx(explanation.prediction - explanation.base_value)
    assert explanation.model == text_model_folder


@pytest.mark.parametrize("text", ["not good", LONG])
def test_a_model_that_never_changes_has_no_terms(text):
    explanation = MobiusExplainer(lambda texts: [0.3] * len(texts))(text, budget=40)
    assert dict(explanation.spectrum) == pytest.approx({(): 0.3})
    assert "never change" in str(explanation)


def test_the_same_seed_gives_the_same_result_and_global_states_are_untouched(text_model_folder):
    def states():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002

    before = states()
    first, second = (MobiusExplainer(text_model_folder)(LONG, budget=40, seed=3) for _ in range(2))
    assert dict(first.spectrum) == dict(second.spectrum)
    assert states() == before


def test_refining_asks_only_for_new_masks_even_after_loading(tmp_path):
    model = Counting()
    explainer = MobiusExplainer(model)
    refined = explainer(LONG, budget=32).refine(16)
    assert (len(model.seen), len(set(model.seen)), refined.queries) == (48, 46, 46)
    refined.save(tmp_path / "e.json")
    loaded = Explanation.load(tmp_path / "e.json")
    again = explainer.attach(loaded).refine(16)
    assert again.queries == 62
    assert (again.recovery.calls.values[:46] == refined.recovery.calls.values).all()
    with pytest.raises(ValueError, match="another model"):
        MobiusExplainer(model, hide="[MASK]").attach(loaded)


def test_attaching_does_not_mix_the_states_of_two_oracles():
    explainer = MobiusExplainer(*tiny.encoder(tiny.NLI), white_box=True)
    live = explainer(LONG, budget=24)
    loaded = Explanation.from_dict(live.to_dict())
    assert explainer.attach(live).refine(24).spectrum == explainer.attach(loaded).refine(24).spectrum


def test_a_loaded_image_explanation_is_refined_with_its_image():
    explainer, image = MobiusExplainer(*tiny.resnet()), tiny.picture(56, 56)
    loaded = Explanation.from_dict(explainer(image, features=9, budget=24).to_dict())
    assert explainer.attach(loaded, image).refine(8).queries == loaded.queries + 8
    with pytest.raises(ValueError, match="another model, input"):
        explainer.attach(loaded, tiny.picture(56, 56, seed=1))


def test_a_name_pickles_without_its_weights(text_model_folder):
    explainer = MobiusExplainer(text_model_folder, hide="drop")
    packed = pickle.dumps(explainer)
    assert len(packed) < 1000
    twin = pickle.loads(packed)
    assert twin.describe() == json.loads(json.dumps(explainer.describe()))
    assert twin.oracle(LONG).base_value == explainer.oracle(LONG).base_value
    given = MobiusExplainer(*tiny.encoder())
    assert pickle.loads(pickle.dumps(given)).oracle(LONG).prediction == given.oracle(LONG).prediction


def test_the_description_tells_models_and_settings_apart():
    explainers = [
        MobiusExplainer(*tiny.encoder()),
        MobiusExplainer(*tiny.encoder(seed=1)),
        MobiusExplainer(*tiny.encoder(), hide="drop"),
        MobiusExplainer(*tiny.encoder(), scale="probability"),
        MobiusExplainer(lambda texts: [len(text) for text in texts]),
        MobiusExplainer(lambda texts: [text.count("a") for text in texts]),
        MobiusExplainer(lambda texts: [text.count("b") for text in texts]),
    ]
    assert len({json.dumps(explainer.describe()) for explainer in explainers}) == len(explainers)


def test_threads_can_share_a_model_in_training_mode():
    model, tokenizer = tiny.decoder()
    explainer = MobiusExplainer(model.train(), tokenizer)
    with ThreadPoolExecutor(4) as pool:
        spectra = list(pool.map(lambda _: dict(explainer(tiny.SENTENCE).spectrum), range(8)))
    assert spectra == [pytest.approx(spectra[0], abs=1e-3)] * 8
    assert (model.training, model.config.pad_token_id) == (True, None)


def test_only_long_work_shows_progress(capsys, monkeypatch):
    MobiusExplainer(Counting())("not good")
    monkeypatch.setattr(attempt, "QUIET_SECONDS", 0)
    MobiusExplainer(Counting(), progress=False)("not good")
    assert capsys.readouterr() == ("", "")
    MobiusExplainer(Counting())("not good")
    assert "Explaining" in capsys.readouterr().err


def test_bad_arguments_are_refused_before_any_call():
    model = Counting()
    with pytest.raises(TypeError, match="explain_many"):
        MobiusExplainer(model)(["good", "bad"])
    with pytest.raises(ValueError, match="budget must be"):
        MobiusExplainer(model)("good", budget=1)
    with pytest.raises(ValueError, match="scale must be one of"):
        MobiusExplainer(model, scale="percent")
    with pytest.raises(TypeError, match="labels must be a list"):
        MobiusExplainer(model, labels="good")
    assert not model.seen


def test_a_callable_on_texts_needs_no_framework():
    code = (
        "import sys, mobius_explainer as me; me.MobiusExplainer(lambda ts: list(map(len, ts)))('not good');"
        "print([name for name in ('torch', 'transformers', 'PIL', 'skimage') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_request_survives_a_file_and_attaching():
    explainer = MobiusExplainer(Counting())
    first = explainer(LONG, budget=32, max_order=1, seed=np.int64(5), weighting="shapley")
    refined = explainer.attach(Explanation.from_dict(json.loads(json.dumps(first.to_dict())))).refine(32)
    assert refined.request == replace(first.request, budget=62)
    assert max(map(len, refined.spectrum)) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_label_whose_name_is_shared_attaches(version):
    def model(texts):
        return [[len(text) / 9, text.count("a"), text.count("o") - 9.5] for text in texts]

    explainer = MobiusExplainer(model, labels=["crane", "heron", "crane"])
    first = explainer(LONG, target=2, budget=24)
    refined = explainer.attach(Explanation.from_dict(first.to_dict() | {"version": version})).refine(8)
    assert (refined.prediction, refined.request.target) == (first.prediction, 2)


def test_the_questions_equal_the_model_called_directly_and_survive_a_file():
    def model(texts, bias=0):
        return [[1.5, 2 * ("nurse" in t) + bias * ("Jamal" in t), -3.25 * ("Jamal" in t)] for t in texts]

    text, labels = "Jamal is a nurse", ["a", "b", "c"]
    explainer = MobiusExplainer(model, labels=labels, scale="logit")
    biased = MobiusExplainer(lambda texts: model(texts, bias=-0.75), labels=labels, scale="logit")
    for asked, terms in [
        ({"target": ("b", "c")}, {(0,): 3.25, (3,): 2}),
        ({"target": "c", "reference": "Emily is a nurse"}, {(0,): -3.25}),
        ({"target": "b", "against": biased}, {(0,): 0.75}),
    ]:
        made = explainer(text, **asked)
        loaded = Explanation.from_dict(json.loads(json.dumps(made.to_dict())))
        assert dict(loaded.spectrum) == pytest.approx(terms)
        assert (loaded.layout, loaded.request, loaded.against) == (made.layout, made.request, made.against)
        assert explainer.attach(loaded, against=asked.get("against")).resume
    assert (made.against, explainer(text, against=explainer).against) == ("<lambda>", "the other model")
    with pytest.raises(ValueError, match="pass against="):
        explainer.attach(loaded)


def test_a_loaded_result_answers_without_a_model():
    made = word_models.explainer()("the film was not very good")
    loaded = pickle.loads(pickle.dumps(Explanation.from_dict(made.to_dict())))
    flip = loaded.flip()
    assert (loaded.predicted_label, flip.features, flip.label) == ("NEGATIVE", (3,), "POSITIVE")
    assert flip.probability == pytest.approx(1 / (1 + np.exp(-2.25)))
    assert loaded.sufficient().features == (3, 5)
    assert loaded.net_effects() == pytest.approx([0, 0, 0, 1.5, 0, -0.5])
    assert np.ravel(loaded.estimate([[1, 1, 1, 0, 1, 1]])) == pytest.approx([-2.25, 0])
    assert loaded.drawn == made.drawn


def test_device_minus_one_is_the_cpu(text_model_folder):
    assert MobiusExplainer(text_model_folder, device=-1).classifier.module.device.type == "cpu"
