"""On a GPU, full calls are in full precision, rough ones are close, and torch is left as it was."""

from contextlib import suppress

import numpy as np
import pytest
import torch

import language_models
import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from mobius_models.language import local
from mobius_models.running import runner, shortcuts
from mobius_models.running.state import cuda_precision

TEXT = "her acting never fails to impress but this film is not great , an example"
CUDA = torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_tf32 = pytest.mark.skipif(
    not (torch.cuda.is_available() and shortcuts.has_tf32(CUDA)), reason="needs a GPU with TF32"
)


@pytest.fixture(autouse=True)
def tiny_models_count_as_costly(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_SHORTCUTS", 0)
    monkeypatch.setattr(local, "WORTH_SHORTCUTS", 0)


@pytest.fixture(params=["none", "ieee", "tf32"])
def allowed(request):
    """The user's own setting for matrix products."""
    earlier = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = request.param
    yield request.param
    torch.backends.cuda.matmul.fp32_precision = earlier


def convolutional(device):
    """Wide enough for cuDNN to choose kernels with TF32."""
    model = tiny.build("ResNetForImageClassification", tiny.ANIMALS, hidden_sizes=[256, 512], depths=[2, 2])
    return MobiusExplainer(model.to(device), tiny.resnet()[1]), tiny.picture()


def encoder(device):
    model, tokenizer = tiny.encoder(hidden_size=64, initializer_range=0.2)
    return MobiusExplainer(model.to(device), tokenizer), TEXT


def language_model(device):
    model, tokenizer = language_models.tiny()
    return MobiusExplainer(model.to(device), tokenizer, prompt="{text}", labels=["good", "bad"]), TEXT


def oracle_and_masks(make, device):
    explainer, x = make(device)
    f = explainer.oracle(x)
    return f, np.random.default_rng(0).random((40, f.n)) < 0.5


@needs_gpu
@pytest.mark.parametrize("make", [convolutional, encoder, language_model])
def test_full_calls_match_the_cpu_whatever_torch_allows(make, allowed):
    f, masks = oracle_and_masks(make, "cpu")
    expected = f.outputs(masks)
    outputs = oracle_and_masks(make, CUDA)[0].outputs(masks)
    assert outputs == pytest.approx(expected, abs=2e-5 * np.abs(expected).max())
    assert torch.backends.cuda.matmul.fp32_precision == allowed


@needs_gpu
def test_rounding_in_convolutions_does_not_cost_the_batches_or_the_folded_norms():
    f, masks = oracle_and_masks(convolutional, CUDA)
    f(masks)
    assert f.masked.classifier.runner.plan.norms
    assert f.masked.classifier.runner.batcher.size > 1


@needs_tf32
@pytest.mark.parametrize("make", [convolutional, encoder, language_model])
def test_rough_calls_are_rounded_but_close(make):
    f, masks = oracle_and_masks(make, CUDA)
    rough, full = f.ask(masks, rough=True)[0], f(masks)
    assert 1e-9 < np.mean((rough - full) ** 2) / full.var() < 0.02


@needs_gpu
def test_a_module_that_uses_the_older_switches_still_runs():
    class Switching(torch.nn.Conv2d):
        def forward(self, x):
            with torch.backends.cudnn.flags(enabled=False):
                return super().forward(x).mean((2, 3))

    f = MobiusExplainer(Switching(3, 2, 3).to(CUDA), tiny.vit()[1]).oracle(tiny.picture())
    assert f(np.ones((1, f.n))) == pytest.approx(f.prediction)


@pytest.mark.parametrize("wanted", ["ieee", "tf32"])
def test_the_precision_is_put_back_after_a_failure(wanted, allowed):
    backends = torch.backends
    levels = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn

    def settings():
        """Also as they would be after a change at the top, which only the levels never set follow."""
        with backends.flags(fp32_precision="ieee"):
            following = [level.fp32_precision for level in levels]
        return following, [level.fp32_precision for level in (backends, *levels)]

    before = settings()
    with suppress(KeyError), cuda_precision(wanted):
        assert {level.fp32_precision for level in levels} == {wanted}
        raise KeyError
    assert settings() == before
