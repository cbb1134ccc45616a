import numpy as np
import pytest
import torch

import tiny_models
from mobius_explainer import Explanation, MobiusExplainer

TEXT = "her acting never fails to impress but this film is not great , an example"


def some_masks(n, count=60):
    masks = np.random.default_rng(0).random((count, n)) < 0.5
    masks[:, :2] = [True, False]
    return masks


def oracles(make, x, features=None, **options):
    return (
        MobiusExplainer(*make, white_box=box, **options).oracle(x, features=features) for box in (False, True)
    )


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("make", [tiny_models.encoder, tiny_models.decoder, tiny_models.vit])
def test_scores_are_the_attention_that_the_model_reports(make, attention):
    model, preprocessor = make()
    model.set_attn_implementation(attention)
    x, features = (tiny_models.picture(), "grid") if make is tiny_models.vit else (TEXT, None)
    plain, f = oracles((model, preprocessor), x, features)
    masks = some_masks(f.n)
    values, states = f.observe(masks)
    assert (values == plain(masks)).all()
    assert model.config._attn_implementation == attention

    model.set_attn_implementation("eager")
    inputs = f.masked.inputs(masks[:1], torch.device("cpu"), torch.float32)
    inputs = inputs if isinstance(inputs, dict) else {"pixel_values": inputs}
    with torch.no_grad():
        received = torch.cat(model(**inputs, output_attentions=True).attentions, 1)[0].mean(1).log().T.numpy()
    present = f.masked.present(masks[:1])
    scores = states["softmax"][0, slice(None) if present is None else present[0], :, 0]
    assert scores == pytest.approx(received - received.mean(0), abs=0.01)


def test_class_maps_average_to_the_logits_and_those_give_f():
    plain, f = oracles(tiny_models.resnet([f"class {i}" for i in range(150)]), tiny_models.picture(), "grid")
    masks = np.r_[np.ones((1, f.n), bool), some_masks(f.n)]
    values, states = f.observe(masks)
    assert (values == plain(masks)).all()
    assert states["logits"].shape == (61, 102)
    assert [tiny_models.log_odds(row, 0) for row in states["logits"]] == pytest.approx(values, abs=1e-4)
    assert states["mean"][1:].astype(float).mean(1) == pytest.approx(states["logits"][1:], abs=0.01)
    assert np.isnan(states["mean"][0]).all()
    assert set(plain.observe(masks)[1]) == {"logits"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "make", [tiny_models.roberta, tiny_models.bart, tiny_models.decoder, tiny_models.resnet]
)
def test_an_explanation_says_that_it_read_the_insides(make, dtype):
    model, preprocessor = make()
    x, features = (tiny_models.picture(), "grid") if make is tiny_models.resnet else (TEXT, None)
    model.to(dtype).train()
    explanation = MobiusExplainer(model, preprocessor, white_box=True)(x, features=features, budget=32)
    assert explanation.white_box
    assert 28 <= explanation.queries <= 32
    assert Explanation.from_dict(explanation.to_dict()).white_box
    assert "inner states" in " ".join(str(explanation).split())
    assert explanation.spectrum(np.ones(len(explanation.features))) == pytest.approx(explanation.prediction)
    assert all(part.training and not part._forward_hooks for part in model.modules())


def test_refining_keeps_the_states_of_earlier_calls():
    refined = MobiusExplainer(*tiny_models.encoder(), white_box=True)(TEXT, budget=32).refine(20)
    assert len(refined.recovery.calls.units.calls) == refined.queries - 2 > 40


def test_auto_leaves_a_cheap_model_alone_and_reads_a_costly_one(sentiment_explainer):
    assert not MobiusExplainer(*tiny_models.encoder())(TEXT, budget=32).white_box
    assert sentiment_explainer(TEXT, budget=32).white_box


def test_true_is_refused_where_there_is_nothing_to_read():
    with pytest.raises(ValueError, match="white_box=True needs a torch model"):
        MobiusExplainer(lambda texts: [len(text) for text in texts], white_box=True)(TEXT)
    flat = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 56 * 56, 2))
    with pytest.raises(ValueError, match="Sequential does not"):
        MobiusExplainer(flat, tiny_models.vit()[1], white_box=True)(tiny_models.picture())
    with pytest.raises(ValueError, match='"auto", True or False'):
        MobiusExplainer(len, white_box="yes")
