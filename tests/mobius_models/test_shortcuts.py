"""Cheaper calls give what the model itself gives, or are dropped."""

import copy

import numpy as np
import pytest
import torch

import tiny_models as tiny
from mobius_models import Oracle, as_classifier, replies
from mobius_models.running import runner, shortcuts

TEXT = "her acting never fails to impress but this film is not great , an example"
needs_bfloat16 = pytest.mark.skipif(not shortcuts.has_bfloat16(), reason="needs bfloat16 in the processor")


@pytest.fixture(autouse=True)
def tiny_models_count_as_costly(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_SHORTCUTS", 0)


def some_masks(f, count=24):
    return np.random.default_rng(0).random((count, f.n)) < 0.5


def direct(f, masks):
    """The model called with no shortcut."""
    with torch.no_grad():
        inputs = f.masked.inputs(masks, torch.device("cpu"), torch.float32)
        reply = f.module(**inputs) if isinstance(inputs, dict) else f.module(inputs)
    return getattr(reply, "logits", reply).numpy()


def trained_resnet():
    model, processor = tiny.resnet()
    generator = torch.Generator().manual_seed(0)
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            for tensor in part.running_mean, part.running_var, part.weight, part.bias:
                tensor.data += torch.rand(len(tensor), generator=generator) - 0.5
    return model, processor


class Pooled(torch.nn.Module):
    """Its output is the first token's, and some of the mean."""

    def __init__(self, share):
        super().__init__()
        self.bert, self.share = tiny.encoder()[0].bert, share

    def forward(self, input_ids):
        states = self.bert(input_ids).last_hidden_state[..., :2]
        return states[:, 0] + self.share * states.mean(1)


@pytest.mark.parametrize(
    ("make", "first_token", "norms"),
    [
        (tiny.encoder, True, 0),
        (lambda: tiny.encoder(attn_implementation="eager"), True, 0),
        (tiny.roberta, True, 0),
        (tiny.vit, True, 0),
        (tiny.bart, False, 0),
        (lambda: (Pooled(1e-6).eval(), tiny.wordpiece_tokenizer()), False, 0),
        (trained_resnet, False, 8),
    ],
)
def test_shortcuts_are_taken_where_they_change_nothing(make, first_token, norms):
    model, preprocessor = make()
    before, classifier = copy.deepcopy(model.state_dict()), as_classifier(model, preprocessor)
    x = TEXT if hasattr(preprocessor, "vocab_size") else tiny.picture()
    f = Oracle(classifier, x, white_box=True)
    masks = some_masks(f)
    _, states = f.observe(masks)
    assert f.outputs(masks) == pytest.approx(direct(f, masks), abs=1e-4)
    assert np.isfinite(states["mean" if norms else "softmax"]).all()
    plan = classifier.runner.plan
    assert (plan.first_token_from is not None, len(plan.norms)) == (first_token, norms)
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())


def test_the_last_feed_forward_layer_gets_one_token():
    model, tokenizer = tiny.encoder()
    f, widths = Oracle(as_classifier(model, tokenizer), TEXT), []
    for layer in model.bert.encoder.layer:
        layer.intermediate.register_forward_hook(lambda _, __, result: widths.append(result.shape[1]))
    f(some_masks(f))
    assert widths[-2:] == [17, 1]


def test_a_norm_is_not_folded_where_the_convolution_is_also_read_without_it():
    class Skipping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = torch.nn.Conv2d(3, 2, 3), torch.nn.BatchNorm2d(2)
            self.norm.running_mean += 1

        def forward(self, x):
            x = self.convolution(x)
            return (self.norm(x) + x).mean((2, 3))

    f = Oracle(as_classifier(Skipping().eval(), tiny.vit()[1]), tiny.picture())
    assert f.outputs(some_masks(f)) == pytest.approx(direct(f, some_masks(f)), abs=1e-5)


def test_weights_that_change_between_explanations_are_folded_anew():
    model, processor = trained_resnet()
    classifier = as_classifier(model, processor)
    for _ in range(2):
        f = Oracle(classifier, tiny.picture())
        assert f.outputs(some_masks(f)) == pytest.approx(direct(f, some_masks(f)), abs=1e-4)
        next(model.parameters()).data *= 2


@needs_bfloat16
@pytest.mark.parametrize(("make", "x"), [(tiny.encoder, TEXT), (trained_resnet, tiny.picture())])
def test_rough_values_are_close_and_never_stand_for_full_ones(make, x):
    f = Oracle(as_classifier(*make()), x, white_box=True)
    masks = some_masks(f)
    full, (rough, states) = f.readout(direct(f, masks).astype(float)), f.ask(masks, rough=True, insides=True)
    assert 1e-8 < np.mean((rough - full) ** 2) / full.var() < 0.02
    assert all(np.isfinite(array).all() for array in states.values())
    assert f(masks) == pytest.approx(full, abs=1e-4)


@needs_bfloat16
def test_rough_calls_are_dropped_where_their_error_would_show(monkeypatch):
    monkeypatch.setattr(replies, "ROUGH_ERROR", 1e-9)
    f = Oracle(as_classifier(*tiny.encoder()), TEXT)
    assert f.ask(some_masks(f), rough=True)[0] == pytest.approx(f.readout(direct(f, some_masks(f))), abs=1e-4)


@pytest.mark.skipif(not shortcuts.has_onednn(), reason="needs oneDNN")
def test_packed_weights_are_kept_between_explanations_until_they_change(monkeypatch):
    monkeypatch.setattr(shortcuts, "onednn_multiplies_faster", lambda packed: True)
    model, tokenizer = tiny.encoder()
    classifier, layer = as_classifier(model, tokenizer), model.bert.encoder.layer[0].intermediate.dense

    def packed():
        f = Oracle(classifier, TEXT)
        assert f.outputs(some_masks(f)) == pytest.approx(direct(f, some_masks(f)), abs=1e-4)
        return classifier.runner._prepared[id(layer.weight), False][1]

    first = packed()
    layer.bias.data = layer.bias.data + 1
    assert packed() is first
    layer.weight.data.copy_(layer.weight.data.flip(1))
    assert packed() is not first


def test_avx2_alone_gets_no_bfloat16_and_no_onednn_products_of_unpacked_weights(monkeypatch):
    monkeypatch.setattr(runner, "MOST_PACKED", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    classifier = as_classifier(*tiny.encoder())
    f = Oracle(classifier, TEXT)
    f(some_masks(f))
    assert f.masked.rough() is f.masked
    assert not classifier.runner.plan.onednn


@pytest.mark.parametrize("make", [tiny.encoder, tiny.roberta, tiny.bart])
def test_pairs_of_unequal_length_share_a_pass_and_have_the_outputs_and_states_of_their_own(make):
    model, tokenizer = make()
    x, passes = ("her acting never fails to impress", "this film is not great"), []
    padded, apart = (Oracle(as_classifier(model, tokenizer), x, white_box=True) for _ in range(2))
    apart.masked.can_pad, masks = False, some_masks(padded)
    scores = apart.observe(masks)[1]["softmax"][..., 0]
    model.register_forward_pre_hook(lambda _, __, given: passes.append(given["input_ids"]), with_kwargs=True)
    assert padded.observe(masks)[1]["softmax"][..., 0] == pytest.approx(scores, abs=0.02)
    assert padded.outputs(masks) == pytest.approx(
        np.concatenate([direct(apart, m[None]) for m in masks]), abs=1e-4
    )
    assert max(map(len, passes)) > np.bincount(masks.sum(1)).max()


def test_a_model_that_notices_padding_gets_none():
    f = Oracle(as_classifier(Pooled(1).eval(), tiny.wordpiece_tokenizer()), ("not a good film", "bad acting"))
    masks = some_masks(f)
    assert f.outputs(masks) == pytest.approx(np.concatenate([direct(f, m[None]) for m in masks]), abs=1e-4)
