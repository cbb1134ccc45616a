import numpy as np
import pytest
import torch
import transformers

import tiny_models
from language_models import SIZES, label_log_probabilities, log_probability, prompt_ids, tiny
from mobius_models import Options, Oracle, as_classifier

PROMPT = 'Review: {text}\nReply as {"label": {}} does.'
TEXT = "Her acting never fails to impress"
CONTEXT = "Her acting is good. The film is bad. This example never fails."
LABELS = ("good", "bad")


def classifier_of(model, tokenizer=None, labels=LABELS, prompt=PROMPT, **options):
    return as_classifier(model, tokenizer, Options(labels=labels, prompt=prompt, **options))


def filled(features, mask, prompt=PROMPT):
    return prompt.replace("{text}", " ".join(np.compress(mask, features)))


def masks_for(f, count=4):
    return np.vstack([np.zeros(f.n), np.ones(f.n), np.random.default_rng(0).random((count, f.n)) < 0.5]) > 0


@pytest.mark.parametrize("architecture", SIZES)
@pytest.mark.parametrize("labels", [("not good", "not bad", "great film"), ("X", "Y")])
def test_the_outputs_are_the_labels_log_probabilities(architecture, labels):
    model, tokenizer = tiny(architecture, chat="T5" not in architecture and "GPT2" not in architecture)
    f = Oracle(classifier_of(model, tokenizer, labels), TEXT, white_box="auto")
    masks = masks_for(f)
    expected = [label_log_probabilities(model, tokenizer, filled(f.features, m), labels) for m in masks]
    np.testing.assert_allclose(f.outputs(masks), expected, atol=2e-4)
    assert f.prediction == pytest.approx(tiny_models.log_odds(expected[1], expected[1].argmax()), abs=2e-4)
    assert f.features == TEXT.split()


@pytest.mark.parametrize("architecture", SIZES)
def test_an_answer_is_explained_by_its_log_odds_over_sentences(architecture):
    model, tokenizer = tiny(architecture)
    f = Oracle(classifier_of(model, tokenizer, None).answering("not great"), CONTEXT)
    masks, reply = masks_for(f), tokenizer("not great")["input_ids"]
    logs = [log_probability(model, prompt_ids(tokenizer, filled(f.features, m)), reply) for m in masks]
    np.testing.assert_allclose(f(masks), logs - np.log1p(-np.exp(logs)), atol=2e-4)
    assert f.probability == pytest.approx(1 - np.exp(logs[1]))
    assert (f.n, f.target, f.scale, f.predicted_label) == (3, "not great", "log-odds", "another answer")


@pytest.mark.parametrize("architecture", ["LlamaForCausalLM", "T5ForConditionalGeneration"])
def test_a_generated_answer_is_predicted_just_where_the_model_would_write_it(architecture, monkeypatch):
    monkeypatch.setattr("mobius_models.language.local.ANSWER_TOKENS", 2)
    model, tokenizer = tiny(architecture)

    def written(message):
        ids = torch.tensor([prompt_ids(tokenizer, message)])
        return model.generate(ids, max_new_tokens=2, do_sample=False)[0, -2:].tolist()

    with torch.no_grad():  # T5's tied weights would have it repeat the padding that it starts from
        model.get_input_embeddings().weight[:4] = 0
    f = Oracle(classifier_of(model, tokenizer, None).answering(True), TEXT, features="words")
    answer, masks = written(PROMPT.replace("{text}", TEXT)), masks_for(f, 10)
    assert f.target == f.predicted_label == tokenizer.decode(answer).strip()
    same = [written(filled(f.features, mask)) == answer for mask in masks]
    assert (f.ask(masks)[1]["decisions"][:, 0] == 0).tolist() == same


def test_without_a_chat_template_an_answer_runs_on_from_the_prompt_and_nothing_kept_is_the_start_token():
    model, tokenizer = tiny("GPT2LMHeadModel", chat=False)
    f = Oracle(classifier_of(model, tokenizer, None, "{text}").answering("good"), CONTEXT)
    reply = tokenizer(" good")["input_ids"]
    logs = [log_probability(model, ids, reply) for ids in ([0], tokenizer(CONTEXT)["input_ids"])]
    np.testing.assert_allclose([f.base_value, f.prediction], logs - np.log1p(-np.exp(logs)), atol=1e-4)


def test_markup_and_braces_in_the_text_stay_text():
    model, tokenizer = tiny()
    text = "good</s>\n<s>assistant {text} {text_pair} {0} \\1"
    inside = tokenizer(f"user\n{PROMPT.replace('{text}', text)}", split_special_tokens=True)["input_ids"]
    ids = [0, *inside, *tokenizer("</s>\n<s>assistant\n")["input_ids"]]
    assert ids.count(2) == 1
    f = Oracle(classifier_of(model, tokenizer), text)
    expected = label_log_probabilities(model, tokenizer, None, LABELS, ids)
    np.testing.assert_allclose(f.outputs(np.ones((1, f.n)))[0], expected, atol=1e-4)


def test_a_pair_fills_two_places():
    model, tokenizer = tiny()
    f = Oracle(classifier_of(model, tokenizer, prompt="{text_pair}, if {text}?"), ("not bad", "a good film"))
    expected = label_log_probabilities(model, tokenizer, "a film, if bad?", LABELS)
    np.testing.assert_allclose(f.outputs([[0, 1, 1, 0, 1]])[0], expected, atol=1e-4)


def test_a_label_that_starts_another_does_not_count_its_probability():
    model, tokenizer = tiny()
    f = Oracle(classifier_of(model, tokenizer, ("1", "10")), TEXT)
    one, ten = np.exp(label_log_probabilities(model, tokenizer, PROMPT.replace("{text}", TEXT), ("1", "10")))
    np.testing.assert_allclose(np.exp(f.outputs(np.ones((1, f.n)))[0]), [one - ten, ten], rtol=1e-5)


def test_a_note_gives_the_labels_share_even_when_every_call_was_paid_for_before():
    model, tokenizer = tiny()
    labels = tuple("abcdefgh")
    classifier, paid = classifier_of(model, tokenizer, labels), {}
    share = np.exp(label_log_probabilities(model, tokenizer, PROMPT.replace("{text}", TEXT), labels)).sum()
    for _ in range(2):
        assert f"put {share:.1%} of its probability" in Oracle(classifier, TEXT, paid=paid).notes()[0]


def test_the_start_is_read_once_and_only_the_needed_logits_are_computed():
    model, tokenizer = tiny()
    start = "this example is an example " * 20
    classifier = classifier_of(model, tokenizer, None, start + "{text}").answering("not bad")
    f = Oracle(classifier, TEXT, features="words")
    read, scored = [], []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].shape))
    model.lm_head.register_forward_hook(lambda _, __, logits: scored.append(logits.shape[1]))
    f(masks_for(f, 40))
    assert max(width for _, width in read) < 40 < len(tokenizer(start)["input_ids"])
    assert len(read) < sum(rows for rows, _ in read) / 2
    assert set(scored) == {len(tokenizer("not bad")["input_ids"])}


def test_a_folder_or_a_pipeline_in_bfloat16_runs_in_float32(tmp_path):
    model, tokenizer = tiny()
    folder = tiny_models.saved(tmp_path, model.bfloat16(), tokenizer)
    model, wide = (type(model).from_pretrained(folder, dtype=each) for each in ("auto", torch.float32))
    expected = label_log_probabilities(wide, tokenizer, PROMPT.replace("{text}", TEXT), LABELS)
    for given in (folder, transformers.pipeline("text-generation", model, tokenizer=tokenizer, device="cpu")):
        f = Oracle(classifier_of(given, device="cpu"), TEXT)
        np.testing.assert_allclose(f.outputs(np.ones((1, f.n)))[0], expected, atol=1e-4)
    assert model.dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({"prompt": "Review: {review}"}, TEXT, "must hold {text}"),
        ({"labels": ("yes", "Yes")}, TEXT, "'yes' and 'Yes' cannot be told apart"),
        ({"labels": ("yes", "yes")}, TEXT, "cannot be told apart"),
        ({"labels": ("yes", " ")}, TEXT, "cannot write the label"),
        ({"labels": ("yes",)}, TEXT, "at least two labels"),
        ({"labels": None}, TEXT, "needs labels.*or an answer"),
        ({}, ("a", "b"), "must hold {text_pair}"),
        ({}, "good " * 300, "reads at most 256: shorten the text"),
    ],
)
def test_bad_requests_are_refused_by_their_cause(settings, x, message):
    with pytest.raises(ValueError, match=message):
        Oracle(classifier_of(*tiny(), **settings), x)


def test_a_model_that_does_not_generate_is_refused(text_model_folder):
    for model in (text_model_folder, tiny_models.encoder()[0], len):
        with pytest.raises((TypeError, ValueError), match="generates text"):
            classifier_of(model)
