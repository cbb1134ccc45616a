"""Hugging Face models as people really hold them: in pipelines, wrappers, adapters and other precisions."""

import copy

import numpy as np
import pytest
import torch
import transformers

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from mobius_models import Options, as_classifier, device_name, hub
from sparse_mobius.sampling import all_masks

TEXT = tiny.SENTENCE


def pipeline(**settings):
    model, tokenizer = tiny.encoder()
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, device="cpu", **settings)


def test_a_pipeline_that_applies_nothing_has_its_own_score():
    own = pipeline(function_to_apply="none")
    f = MobiusExplainer(own).oracle(TEXT)
    assert (f.scale, f.prediction) == ("raw", pytest.approx(own(TEXT)[0]["score"], abs=1e-5))


def test_a_pipeline_with_steps_of_its_own_is_refused_where_they_matter_and_works_as_a_function():
    class Cleaning(transformers.TextClassificationPipeline):
        def preprocess(self, inputs, **settings):
            return super().preprocess(inputs.replace("never", "not"), **settings)

    own = pipeline(pipeline_class=Cleaning)
    explainer = MobiusExplainer(own, scale="probability")
    assert explainer.oracle("good film").probability == pytest.approx(own("good film")[0]["score"])
    with pytest.raises(ValueError, match="steps of its own"):
        explainer(TEXT)
    f, (top,) = MobiusExplainer(lambda xs: own(xs, top_k=None)).oracle(TEXT), own(TEXT)
    assert (f.target, f.probability) == (top["label"], pytest.approx(top["score"]))


def test_candidate_labels_need_an_entailment_label():
    with pytest.raises(ValueError, match=r"label named entailment.*'NEGATIVE', 'POSITIVE'"):
        MobiusExplainer(*tiny.encoder(), candidate_labels=["sport", "art"])


def test_data_parallel_keeps_the_labels_the_head_and_the_limit():
    model, tokenizer = tiny.encoder("abc", problem_type="multi_label_classification")
    f = MobiusExplainer(torch.nn.DataParallel(model), tokenizer).oracle("good " * 200, target="b")
    own = tiny.logits(model, tokenizer, "good " * 126)
    assert (f.n, f.prediction) == (126, pytest.approx(own[1], abs=1e-5))


@pytest.mark.parametrize("headless", [False, True])
def test_a_folder_with_an_adapter(tmp_path, headless):
    peft = pytest.importorskip("peft")
    model, tokenizer = tiny.encoder()
    base = tiny.saved(tmp_path / "base", model.bert if headless else model, tokenizer)
    settings = peft.LoraConfig(
        task_type="SEQ_CLS", target_modules=["query", "value"], init_lora_weights=False
    )
    adapted = peft.get_peft_model(
        transformers.AutoModelForSequenceClassification.from_pretrained(base), settings
    )
    adapted.eval().save_pretrained(tmp_path / "adapter")
    own = tiny.logits(adapted, tokenizer, TEXT)
    assert np.abs(own - tiny.logits(model, tokenizer, TEXT)).max() > 0.01
    for given in tmp_path / "adapter", adapted:
        assert MobiusExplainer(given).oracle(TEXT).outputs([[1] * 6])[0] == pytest.approx(own, abs=1e-5)
    identity = as_classifier(adapted).identity()
    with adapted.disable_adapter():
        assert as_classifier(adapted).identity() != identity


def reordered_tokenizer():
    vocabulary = tiny.wordpiece_vocabulary()
    vocabulary["never"], vocabulary["good"] = vocabulary["good"], vocabulary["never"]
    return transformers.BertTokenizer(vocab=vocabulary)


@pytest.mark.parametrize("root_has_a_model", [False, True])
def test_the_tokenizer_beside_a_model_in_a_subfolder(tmp_path, root_has_a_model):
    if root_has_a_model:
        tiny.saved(tmp_path, *tiny.encoder())
    pair = tiny.encoder(seed=1)[0], reordered_tokenizer()
    tiny.saved(tmp_path / "v2", *pair)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path, subfolder="v2")
    assert MobiusExplainer(model).oracle(TEXT).outputs([[1] * 6])[0] == pytest.approx(
        tiny.logits(*pair, TEXT)
    )


def test_the_tokenizer_of_a_models_own_revision(tmp_path, monkeypatch):
    snapshots = tmp_path / "models--someone--model" / "snapshots"
    tiny.saved(snapshots / ("a" * 40), *tiny.encoder())
    model = tiny.encoder(seed=1)[0]
    tiny.saved(snapshots / ("b" * 40), model, reordered_tokenizer())
    model.name_or_path = "someone/model"
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", tmp_path)
    monkeypatch.setattr(hub, "load_preprocessor", lambda name, *_, **place: (name, place))
    assert hub.own_preprocessor(model, Options()) == (
        "someone/model",
        {"revision": "b" * 40, "subfolder": ""},
    )


def test_devices_as_pipelines_take_them(text_model_folder):
    assert [device_name(each) for each in (-1, "-1", 1, None, torch.device("cpu"))] == [
        "cpu",
        "cpu",
        "cuda:1",
        None,
        "cpu",
    ]
    assert MobiusExplainer(text_model_folder, device=-1).oracle(TEXT).device == "cpu"


def test_the_fit_is_on_the_cpu_where_a_device_lacks_float64(monkeypatch):
    f = MobiusExplainer(*tiny.encoder()).oracle(TEXT)
    monkeypatch.setattr("mobius_models.oracle.placement", lambda _: (torch.device("mps"), torch.float32))
    assert f.device == "cpu"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_in_half_precision_have_the_float32_values(dtype):
    model, tokenizer = tiny.encoder()
    explainer = MobiusExplainer(model.to(dtype), tokenizer)
    for _ in range(2):
        wide = MobiusExplainer(copy.deepcopy(model).float(), tokenizer).oracle(TEXT, target=1)
        assert explainer.oracle(TEXT, target=1)(all_masks(6)) == pytest.approx(wide(all_masks(6)), abs=1e-5)
        assert {weights.dtype for weights in model.parameters()} == {dtype}
        model.classifier.weight.data *= 2  # training goes on between explanations


def test_a_model_whose_output_depends_on_its_batch_is_called_on_one_input_at_a_time():
    class Int8(torch.nn.Linear):
        def forward(self, x):
            step = x.abs().max() / 127  # one range for the batch, as dynamic quantisation has it
            return super().forward((x / step).round() * step)

    model, tokenizer = tiny.encoder()
    for part in model.modules():
        part.__class__ = Int8 if type(part) is torch.nn.Linear else type(part)
    words = ["never", "fails", "to", "impress"]
    alone = [
        tiny.logits(model, tokenizer, " ".join(np.where(mask, words, "[MASK]"))) for mask in all_masks(4)
    ]
    f = MobiusExplainer(model, tokenizer).oracle(" ".join(words))
    assert f.outputs(all_masks(4)) == pytest.approx(np.array(alone), abs=1e-6)


def test_identity_tells_apart_closures_tokenizers_and_transforms():
    def function(value):
        return lambda texts: [value] * len(texts)

    def identities(*givens):
        return {str(as_classifier(*given).identity()) for given in givens}

    values = [
        1,
        2.5,
        "a",
        (1, 2),
        {"good": 1},
        {"good": 2},
        [3],
        np.ones(2),
        np.zeros(2),
        function(1),
        function(2),
    ]
    assert len(identities(*[(function(value),) for value in values + values])) == len(values)
    model, tokenizer = tiny.encoder()
    assert len(identities((model, tokenizer), tiny.encoder(), (model, reordered_tokenizer()))) == 2
    model, processor = tiny.vit()
    other = transformers.ViTImageProcessorPil(size={"height": 56, "width": 56}, image_std=[0.3] * 3)
    assert len(identities((model, processor), tiny.vit(), (model, other))) == 2


def test_identity_ignores_what_a_function_counts_or_logs():
    log, count = [], 0

    def function(texts):
        nonlocal count
        count += 1
        log.extend(texts)
        return [len(text) for text in texts]

    before = as_classifier(function).identity()
    function(["good"])
    assert as_classifier(function).identity() == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_distilbert_without_a_softmax_and_in_int8(sentiment_explainer):
    model, tokenizer = sentiment_explainer.classifier.module, sentiment_explainer.classifier.tokenizer
    own = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, device="cpu", function_to_apply="none"
    )
    assert MobiusExplainer(own).oracle(TEXT).prediction == pytest.approx(4.334, abs=1e-3)
    int8 = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    f = MobiusExplainer(int8, tokenizer).oracle(TEXT)
    alone = [tiny.log_odds(tiny.logits(int8, tokenizer, TEXT.replace(w, "[MASK]")), 1) for w in TEXT.split()]
    assert f.prediction == pytest.approx(8.22, abs=0.15)  # the processor's int8 kernels decide the rest
    assert f(~np.eye(6, dtype=bool)) == pytest.approx(alone, abs=1e-4)


def test_a_rerankers_masks_do_not_match_each_other():
    try:
        explainer = MobiusExplainer("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu", progress=False)
    except OSError as error:
        pytest.skip(str(error))
    explanation = explainer(("who wrote Hamlet", "Shakespeare wrote Hamlet"))
    assert (explanation.base_value, explanation.shapley_values()[3]) == pytest.approx((-3.34, 4.08), abs=0.01)
