"""The kinds of model, their scales, and how they are called."""

import copy
import re

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from mobius_models import Classifier, MaskedInput
from mobius_models.batching import Batcher
from mobius_models.layout import Span, TextLayout
from mobius_models.scales import find_target
from sparse_mobius.sampling import all_masks

TEXT = tiny.SENTENCE
REVIEWS = ["never fails to impress", "fails to impress", "never good", "her acting fails", "good acting"]
VERDICTS = ["good", "bad", "bad", "bad", "good"]


def test_a_folder_a_pipeline_and_a_model_agree(text_model_folder):
    pipeline = transformers.pipeline("sentiment-analysis", text_model_folder, device="cpu")
    pipeline.model.train()
    givens = [(text_model_folder,), (pipeline,), tiny.encoder(), (pipeline.model,)]
    first, *rest = (MobiusExplainer(*given).oracle(TEXT)(all_masks(6)) for given in givens)
    assert rest == [pytest.approx(first, abs=1e-4)] * 3
    pipeline.model.eval()
    (top,) = pipeline(TEXT)
    f = MobiusExplainer(pipeline, scale="probability").oracle(TEXT)
    assert (f.target, f.prediction) == (top["label"], pytest.approx(top["score"], abs=1e-5))


@pytest.mark.parametrize(
    ("labels", "problem", "scale", "named", "expected"),
    [
        ("abcd", None, None, "log-odds", lambda z: tiny.log_odds(z, 0)),
        ("abcd", None, "probability", "probability", lambda z: softmax(z)[0]),
        ("abcd", None, "logit", "logit", lambda z: z[0]),
        ("abcd", "multi_label_classification", None, "log-odds", lambda z: z[0]),
        ("abcd", "multi_label_classification", "probability", "probability", lambda z: expit(z[0])),
        ("a", None, None, "logit", lambda z: z[0]),
        ("a", None, "probability", "probability", lambda z: expit(z[0])),
        ("a", "regression", None, "raw", lambda z: z[0]),
        ("ab", "regression", None, "raw", lambda z: z[0]),
    ],
)
def test_each_head_has_its_scale(labels, problem, scale, named, expected):
    pair = tiny.encoder(labels, problem_type=problem)
    f = MobiusExplainer(*pair, scale=scale).oracle(TEXT, target="a")
    assert (f.scale, f.prediction) == (named, pytest.approx(expected(tiny.logits(*pair, TEXT)), abs=1e-5))


def test_a_pipelines_own_settings_hold():
    model, tokenizer = tiny.encoder(tiny.NLI)
    settings = {"function_to_apply": "sigmoid", "truncation": True, "max_length": 6}
    pipeline = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, device="cpu", **settings
    )
    f = MobiusExplainer(pipeline).oracle(TEXT)
    assert (f.n, expit(f.prediction)) == (4, pytest.approx(pipeline(TEXT)[0]["score"], abs=1e-5))


@pytest.mark.parametrize(
    ("candidates", "multi_label"),
    [(["good", "bad film", "x"], False), (["good", "bad"], True), (["bad"], False)],
)
def test_zero_shot_scores_are_the_pipelines(candidates, multi_label):
    model, tokenizer = tiny.encoder(tiny.NLI)
    settings = {"candidate_labels": candidates, "multi_label": multi_label, "hypothesis_template": "a {}"}
    bare, ready = (
        transformers.pipeline("zero-shot-classification", model, tokenizer=tokenizer, device="cpu", **given)
        for given in ({}, settings)
    )
    whole, masked = ready(TEXT), ready(TEXT.replace("never", "[MASK]"))
    for explainer in (
        MobiusExplainer(ready),
        MobiusExplainer(bare, **settings),
        MobiusExplainer(bare, labels=candidates, multi_label=multi_label, hypothesis_template="a {}"),
        MobiusExplainer(model, tokenizer, **settings),
    ):
        f = explainer.oracle(TEXT)
        assert (f.features, f.target) == (TEXT.split(), whole["labels"][0])
        assert expit(f.prediction) == pytest.approx(whole["scores"][0], abs=1e-5)
        f = explainer.oracle(TEXT, target=masked["labels"][-1])
        assert expit(f([[1, 1, 0, 1, 1, 1]])) == pytest.approx(masked["scores"][-1], abs=1e-5)
    assert explainer.oracle("good " * 300).layout.unread
    with pytest.raises(ValueError, match="needs its labels"):
        MobiusExplainer(bare)
    with pytest.raises(ValueError, match="give candidate_labels"):
        MobiusExplainer(model, tokenizer, labels=["sport", "art", "law"])


def test_targets():
    labels = ["NEGATIVE", "POSITIVE", "tabby, tabby cat", "crane", "crane", "0"]
    assert [find_target(t, labels) for t in ("positive", "Tabby Cat", np.int64(3), "4", "0", 0)] == [
        1,
        2,
        3,
        4,
        5,
        0,
    ]
    for target in "happy", 6, -1:
        with pytest.raises(ValueError, match="'NEGATIVE', 'POSITIVE'"):
            find_target(target, labels)
    with pytest.raises(ValueError, match="3 for 'crane'; 4 for 'crane'"):
        find_target("crane", labels)
    with pytest.raises(ValueError, match="nearest being 'tiger cat'"):
        find_target("tigercat", [*map(str, range(100)), "tiger cat"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize(
    ("make", "x"), [(tiny.encoder, TEXT), (tiny.decoder, TEXT), (tiny.vit, tiny.picture())]
)
def test_a_model_is_called_as_it_is_and_left_as_found(make, x, dtype):
    model, preprocessor = make()
    expected = tiny.logits(model.to(dtype), preprocessor, x)
    model.train()
    next(model.children()).eval()

    def state():
        backend = getattr(preprocessor, "backend_tokenizer", None)
        modes = [part.training for part in model.modules()]
        return modes, model.dtype, copy.deepcopy(vars(model.config)), backend and backend.to_str()

    before = state()
    f = MobiusExplainer(model, preprocessor).oracle(x, features=None if x is TEXT else "attention")
    assert f.outputs(np.ones((1, f.n)))[0] == pytest.approx(expected, abs=20 * torch.finfo(dtype).eps)
    assert state() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("dtype", "slack"), [(torch.float32, 0.01), (torch.bfloat16, 0.2)])
@pytest.mark.parametrize("make", [tiny.encoder, tiny.decoder, tiny.resnet, tiny.vit])
def test_a_gpu_agrees_with_the_cpu(make, dtype, slack):
    model, preprocessor = make()
    x = tiny.picture() if model.main_input_name == "pixel_values" else TEXT
    f = MobiusExplainer(model, preprocessor).oracle(x)
    masks = np.random.default_rng(0).random((300, f.n)) < 0.5
    on_cpu = f.outputs(masks)
    on_gpu = MobiusExplainer(model.to("cuda", dtype), preprocessor).oracle(x).outputs(masks)
    assert np.abs(on_gpu - on_cpu).mean() < slack * np.abs(on_cpu).mean()


def test_running_out_of_memory_gives_smaller_batches_and_the_same_result():
    model, tokenizer = tiny.encoder()
    expected = MobiusExplainer(model, tokenizer).oracle(TEXT)(all_masks(6))
    limit, failures = 5, []

    def scarce(module, args, kwargs):
        if len(kwargs["input_ids"]) > limit:
            failures.append(len(kwargs["input_ids"]))
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.register_forward_pre_hook(scarce, with_kwargs=True)
    f = MobiusExplainer(model, tokenizer).oracle(TEXT)
    assert f(all_masks(6)) == pytest.approx(expected, abs=1e-5)
    assert failures == [62, 31, 15, 7]
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        MobiusExplainer(model, tokenizer).oracle(TEXT)


def test_batches_grow_until_memory_runs_out():
    def call(rows):
        if len(rows) > 20:
            raise MemoryError
        return rows

    sizes = [len(rows) for rows, _ in Batcher(20, 10_000).run(np.arange(70), 10, call)]
    assert sizes == [2, 4, 8, 16, 16, 16, 8]


def test_each_forward_pass_is_reported_with_its_rows():
    f = MobiusExplainer(*tiny.decoder()).oracle(TEXT)
    latest, recorded = [], np.zeros((64, 2))
    f.module.register_forward_hook(lambda module, args, reply: latest.append(reply.logits.numpy()))
    outputs = f.outputs(all_masks(6), lambda rows, _: recorded.__setitem__(rows, latest.pop()))
    assert recorded[1:-1] == pytest.approx(outputs[1:-1])
    assert f.readout(outputs) == pytest.approx(f(all_masks(6)))


def test_a_logistic_regression_on_words_and_pairs_has_its_known_transform():
    counts = CountVectorizer(ngram_range=(1, 2))
    pipeline = make_pipeline(counts, LogisticRegression()).fit(REVIEWS, VERDICTS)
    weights = dict(zip(counts.get_feature_names_out(), pipeline[-1].coef_[0], strict=True))
    words = TEXT.lower().split()
    known = {(i,): weights[word] for i, word in enumerate(words)} | {(): pipeline[-1].intercept_[0]}
    known |= {(i, i + 1): weights[p] for i in range(5) if (p := f"{words[i]} {words[i + 1]}") in weights}
    explanation = MobiusExplainer(pipeline.predict_proba, hide="[MASK]")(TEXT, target="good")
    assert explanation.scale == "log-odds"
    assert {
        term: value for term, value in explanation.spectrum.items() if abs(value) > 1e-9
    } == pytest.approx(known)


def test_scikit_learn_pipelines():
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(REVIEWS, VERDICTS)
    for model in pipeline, pipeline.predict_proba, pipeline.decision_function:
        f = MobiusExplainer(model).oracle(TEXT, target="good")
        assert f.prediction == pytest.approx(pipeline.decision_function([TEXT])[0])
    with pytest.raises(ValueError, match="returns labels"):
        MobiusExplainer(pipeline.predict)
    tree = make_pipeline(CountVectorizer(), DecisionTreeClassifier(random_state=0)).fit(REVIEWS, VERDICTS)
    values = MobiusExplainer(tree.predict_proba).oracle("never good acting fails")(all_masks(4))
    assert sorted(set(values)) == [0, 1]


@pytest.mark.parametrize(
    ("row", "scale", "named", "expected"),
    [
        (lambda t: len(t) / 10, None, "raw", 0.8),
        (lambda t: len(t) / 10, "log-odds", "log-odds", np.log(4)),
        (lambda t: [len(t), -1.0], None, "log-odds", 9),
        (lambda t: [len(t), -1.0], "raw", "raw", 8),
        (lambda t: [t.count("good"), t.count("bad")], "raw", "raw", 1),
        (lambda t: [len(t) / 10, 1 - len(t) / 10], "log-odds", "log-odds", np.log(4)),
        (lambda t: [len(t) / 10, 1 - len(t) / 10], None, "probability", 0.8),
        (lambda t: [1.0, 1e-40], None, "log-odds", 40 * np.log(10)),
    ],
)
def test_a_callables_scale(row, scale, named, expected):
    f = MobiusExplainer(lambda texts: [row(text) for text in texts], scale=scale).oracle("not good")
    assert (f.scale, f.prediction) == (named, pytest.approx(expected))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda texts: [np.nan if t == "not bad" else 1 for t in texts], "NaN for the input 'not bad'"),
        (lambda texts: [[0, np.inf]] * len(texts), "infinity for the input ''"),
        (
            lambda texts: [1.0],
            "wrong length or shape, (1,), for a batch of 6 that ends with the input",
        ),
        (lambda texts: np.ones((len(texts), 2, 2)), "wrong length or shape"),
        (lambda texts: ["good"] * len(texts), "gave labels, ['good'], for a batch"),
        (lambda texts: [{"label": "good"}] * len(texts), "gave labels"),
        (lambda texts: None, "something else, None"),
        (lambda texts: [[1.0] * (1 + (t == "so")) for t in texts], "unequal length"),
        (lambda texts: np.ones((len(texts), len(texts))), "as many scores; got 1 and 6"),
    ],
)
def test_a_callables_bad_reply_is_named(function, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        MobiusExplainer(function)("not so bad")


def test_a_new_kind_of_model_is_one_class():
    class Product(Classifier, MaskedInput):
        def mask(self, x, features):
            self.layout, self.positions = TextLayout((x,), (Span(0, 0, 1), Span(0, 1, 2))), np.arange(2.0)
            return self

        def outputs(self, masks, after_batch):
            return 3.0 * masks.all(1, keepdims=True)

    assert dict(MobiusExplainer(Product())("ab").spectrum) == {(0, 1): 3}


def test_unsupported_models_are_refused(tmp_path, text_model_folder):
    model, tokenizer = tiny.encoder()
    with pytest.raises(TypeError, match=r"must be a Hugging Face name.*got 42"):
        MobiusExplainer(42)
    with pytest.raises(TypeError, match="got a FeatureExtractionPipeline"):
        MobiusExplainer(transformers.pipeline("feature-extraction", model.bert, tokenizer=tokenizer))
    with pytest.raises(TypeError, match="got a BertModel"):
        MobiusExplainer(model.bert, tokenizer)
    with pytest.raises(TypeError, match="needs its tokenizer"):
        MobiusExplainer(model)
    with pytest.raises(ValueError, match="is a BertModel"):
        MobiusExplainer(tiny.saved(tmp_path / "headless", model.bert, tokenizer))
    model.config.architectures = None
    model.config.save_pretrained(tmp_path / "headless")
    with pytest.raises(ValueError, match="no trained weights for classifier"):
        MobiusExplainer(tmp_path / "headless")
    model.save_pretrained(tmp_path / "wordless")
    with pytest.raises(OSError, match="tokenizer"):
        MobiusExplainer(tmp_path / "wordless")
    with pytest.raises(OSError, match=r"^cannot load the model [^\n]*$"):
        MobiusExplainer(tmp_path / "absent")
    with pytest.raises(ValueError, match="cannot use device='toaster'"):
        MobiusExplainer(text_model_folder, device="toaster")
