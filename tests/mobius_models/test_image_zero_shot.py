import numpy as np
import pytest
import torch
import transformers

import tiny_models
from mobius_models import Options, Oracle, as_classifier

LABELS = ("a cat", "a good dog", "a film")


def dual_encoder(family="CLIP"):
    tokenizer = tiny_models.byte_tokenizer(separators=True)
    ids = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    text = tiny_models.SMALL | ids | {"vocab_size": len(tokenizer), "max_position_embeddings": 64}
    vision = tiny_models.SMALL | {"image_size": 56, "patch_size": 8}
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=vision)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = getattr(transformers, f"{family}Model")(config).eval()
        getattr(model, "logit_bias", torch.zeros(1)).fill_(-1)
    return model, tokenizer, transformers.ViTImageProcessorPil(size={"height": 56, "width": 56})


def pipeline_of(model, tokenizer, image_processor):
    return transformers.pipeline(
        "zero-shot-image-classification", model, tokenizer=tokenizer, image_processor=image_processor
    )


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
@pytest.mark.parametrize("settings", [{}, {"hypothesis_template": "an example of {}"}])
def test_the_prediction_is_the_pipelines(family, settings):
    pipeline, picture = pipeline_of(*dual_encoder(family)), tiny_models.picture()
    classifier = as_classifier(pipeline, None, Options(candidate_labels=LABELS, **settings))
    replies = pipeline(picture, candidate_labels=LABELS, **settings)
    for reply in replies:
        f = Oracle(classifier, picture, reply["label"], "grid", white_box="auto")
        assert f.prediction == pytest.approx(np.log(reply["score"] / (1 - reply["score"])), abs=1e-4)
    assert f.predicted_label == replies[0]["label"]


def test_the_labels_are_encoded_once():
    model, *preprocessors = dual_encoder()
    passes = []
    model.text_model.register_forward_hook(lambda *_: passes.append(1))
    classifier = as_classifier(pipeline_of(model, *preprocessors), None, Options(candidate_labels=LABELS))
    for seed in range(2):
        f = Oracle(classifier, tiny_models.picture(seed=seed), features="grid")
        assert np.ptp(f(np.eye(f.n))) > 0
    assert len(passes) == 1


def test_a_folder_gives_what_its_pipeline_does(tmp_path):
    parts, options = dual_encoder(), Options(candidate_labels=LABELS)
    for part in parts:
        part.save_pretrained(tmp_path)
    by_name, piped = (
        Oracle(as_classifier(model, None, options), tiny_models.picture(), features="grid")
        for model in (tmp_path, pipeline_of(*parts))
    )
    assert by_name.prediction == pytest.approx(piped.prediction)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(None, "needs its labels"), (("a cat",), "at least two"), (("a cat", "x " * 80), "at most 64 tokens")],
)
def test_unfit_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        as_classifier(pipeline_of(*dual_encoder()), None, Options(candidate_labels=labels))
