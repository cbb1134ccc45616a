"""Fixtures for all the tests. torch and transformers load only when one of these is used."""

import os
import signal

import pytest

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Some tests load a model without the package, and a huge timeout overflows in httpcore2 2.19.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"


@pytest.fixture(scope="session")
def text_model_folder(tmp_path_factory):
    """A tiny BERT with the labels NEGATIVE and POSITIVE, to be given as a model's name."""
    import tiny_models

    return tiny_models.saved(tmp_path_factory.mktemp("tiny-bert"), *tiny_models.encoder())


@pytest.fixture(scope="session")
def image_model_folder(tmp_path_factory):
    """A tiny ViT with the labels `tiny_models.ANIMALS`, to be given as a model's name."""
    import tiny_models

    return tiny_models.saved(tmp_path_factory.mktemp("tiny-vit"), *tiny_models.vit())


@pytest.fixture(scope="session")
def sentiment_explainer():
    """The real DistilBERT SST-2. A test that uses it is skipped where the model cannot be had."""
    from mobius_explainer import MobiusExplainer

    try:
        return MobiusExplainer("distilbert/distilbert-base-uncased-finetuned-sst-2-english", device="cpu")
    except OSError as error:
        pytest.skip(str(error))
