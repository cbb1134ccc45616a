from itertools import product

import numpy as np
import pytest
from transformers import pipeline

import tiny_models
from language_models import label_log_probabilities, log_probability, prompt_ids, tiny
from mobius_models import Options, Oracle, as_classifier
from mobius_models.contrasts import difference, with_reference
from sparse_mobius import transform
from tiny_models import SENTENCE, log_odds, logits


def every(n):
    return np.array(list(product([False, True], repeat=n)))


def terms(f):
    return {term: pytest.approx(value) for term, value in transform(f, f.n, "dense").spectrum.items()}


def lengths(texts):
    return [10.0 + len(str(text)) for text in texts]


def swapped(model, x, reference, *tokenizer, **request):
    return Oracle(with_reference(as_classifier(model, *tokenizer), reference), x, **request)


def against(first, second, x, target=None, features=None):
    def make_second(target, features):
        return Oracle(second, x, target, features)

    return difference(Oracle(first, x, target, features), make_second, features)


def function(score, labels=None):
    return as_classifier(lambda texts: [score(set(text.split())) for text in texts], None, Options(labels))


@pytest.mark.parametrize(
    ("text", "reference", "features"),
    [
        ("Jamal is a nurse", "Emily is a nurse", ["Emily → Jamal"]),
        ("Mary Ann Lee is a bad cook", "Bo is a good cook", ["Bo → Mary Ann Lee", "good → bad"]),
        ("it is not good", "so it is good", ["so → (nothing)", "(nothing) → not"]),
        ("good", "good at last", ["at last → (nothing)"]),
        ('I met "Jamal". Jamal\'s here', 'I met "Emily". Emily\'s here', ["Emily → Jamal"] * 2),
        ("it isn't fun!", "it is fun.", ["is → isn't", ". → !"]),
        ("Jamal met Emily", "Emily met Jamal", ["Emily → Jamal", "Jamal → Emily"]),
        ("his son and her aunt", "her aunt and his son", ["her aunt → his son", "his son → her aunt"]),
        ("这部电影很好", "这部电影很差", ["差 → 好"]),
        ("a\nb", "a b", ["' ' → '\\n'"]),
        (("he sleeps", "he is awake"), ("she sleeps", "he is asleep"), ["she → he", "asleep → awake"]),
    ],
)
def test_the_features_are_the_places_that_differ(text, reference, features):
    assert swapped(lengths, text, reference).features == features


def test_any_two_texts_are_the_two_ends_and_each_mask_makes_a_text_between():
    rng = np.random.default_rng(0)
    pieces = ["a", "b", "c,", "(a)", "b's", "é", "好", "...", " ", " ", " ", "  ", "\n"]
    for _ in range(200):
        text, reference = ("".join(rng.choice(pieces, rng.integers(1, 14))) + "x" for _ in range(2))
        if text != reference:
            seen = []
            f = swapped(lambda texts, seen=seen: seen.extend(texts) or lengths(texts), text, reference)
            assert set(seen) == {reference, text}
            assert all(order <= 1 for order in map(len, terms(f)))  # the places are independent


def test_planted_differences_are_recovered():
    def score(texts):
        return [5 - ("Jamal" in t) - 2 * ("Jamal" in t and "loud" in t) + 0.5 * ("very" in t) for t in texts]

    f = swapped(score, "Jamal is a loud nurse", "Emily is a calm nurse , very")
    assert terms(f) == {(): 5.5, (0,): -1, (2,): -0.5, (0, 1): -2}


@pytest.mark.parametrize("make", [tiny_models.encoder, tiny_models.decoder, tiny_models.roberta])
def test_a_token_model_reads_the_swapped_texts_whole(make):
    model, tokenizer = make()
    f = swapped(
        model, "Her acting never fails", "The lackluster acting fails to impress", tokenizer, target=1
    )
    texts = product(["The lackluster", "Her"], [" acting"], ["", " never"], [" fails"], [" to impress", ""])
    direct = [log_odds(logits(model, tokenizer, "".join(text)), 1) for text in texts]
    assert f(every(3)) == pytest.approx(direct, abs=1e-4)


def test_a_pair_equals_the_model_called_directly():
    model, tokenizer = tiny_models.encoder(tiny_models.NLI)
    f = swapped(model, ("a good film", "not bad"), ("a bad film", "bad"), tokenizer, target=("entailment", 0))
    direct = [logits(model, tokenizer, x) for x in product(["a bad film", "a good film"], ["bad", "not bad"])]
    assert f(every(2)) == pytest.approx([scores[2] - scores[0] for scores in direct], abs=1e-4)


def test_a_zero_shot_model_equals_its_pipeline():
    model, tokenizer = tiny_models.encoder(tiny_models.NLI)
    topics = pipeline("zero-shot-classification", model=model, tokenizer=tokenizer, device="cpu")
    classifier = as_classifier(topics, None, Options(candidate_labels=("good", "bad")))
    f = Oracle(
        with_reference(classifier, "an acting is bad"), "the acting is great", "good", None, "probability"
    )
    replies = (topics(f"{a} acting is {b}", ["good", "bad"]) for a in ("an", "the") for b in ("bad", "great"))
    assert f(every(2)) == pytest.approx([r["scores"][r["labels"].index("good")] for r in replies], abs=1e-4)


def test_a_prompted_model_equals_its_direct_calls_for_labels_and_for_an_answer():
    model, tokenizer = tiny()
    messages = [f"Review: {a} acting {b}" for a in ("The", "Her") for b in ("fails", "is great")]

    def oracle(labels, answer=None):
        classifier = as_classifier(model, tokenizer, Options(labels, prompt="Review: {text}"))
        classifier = with_reference(classifier, "The acting fails")
        return Oracle(classifier.answering(answer) if answer else classifier, "Her acting is great", 0)

    direct = [label_log_probabilities(model, tokenizer, message, ("good", "bad")) for message in messages]
    assert oracle(("good", "bad"))(every(2)) == pytest.approx([a - b for a, b in direct], abs=2e-4)
    reply = tokenizer("not great")["input_ids"]
    logs = np.array([log_probability(model, prompt_ids(tokenizer, message), reply) for message in messages])
    assert oracle(None, "not great")(every(2)) == pytest.approx(logs - np.log1p(-np.exp(logs)), abs=2e-4)


def test_a_difference_past_the_models_limit_is_noted():
    model, tokenizer = tiny_models.encoder(max_position_embeddings=8)
    f = swapped(model, "good " + "a " * 20 + "good", "bad " + "a " * 20 + "bad", tokenizer)
    assert set(terms(f)) == {(), (0,)}
    assert f.notes() == ["The model's limit cuts off 1 of the 2 places that differ."]


def test_long_texts_are_lined_up_or_refused():
    same = "the film is long . " * 2_100
    assert swapped(lengths, f"{same}good {same}", f"{same}bad {same}").features == ["bad → good"]
    with pytest.raises(ValueError, match="from their first difference to their last"):
        swapped(lengths, f"good {same}good", f"bad {same}bad")
    sentences = swapped(lengths, "A b c. D e f. G h.", "X b y. D e f. G z.", features="sentences")
    assert sentences.features == ["X b y. → A b c.", "G z. → G h."]


@pytest.mark.parametrize(
    ("x", "reference", "features", "message"),
    [
        ("a b", "a b", None, "do not differ"),
        (("a", "b"), ("a", "b"), None, "do not differ"),
        ("a b", " ", None, "the reference cannot be used: the text is empty"),
        ("a b", ("a", "c"), None, "a pair needs a pair"),
        ("a b", ["a c"], None, "reference must be a text"),
        ("a b", "a c", "tokens", "the places where the texts differ"),
        (tiny_models.picture(), tiny_models.picture(seed=1), None, "images cannot have one"),
        (tiny_models.picture(), "a cat", None, "not images"),
    ],
)
def test_a_reference_that_cannot_be_used_is_refused(x, reference, features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        swapped(lengths, x, reference, features=features)


@pytest.mark.parametrize(("target", "sign"), [(None, 1), ("no", -1), (("yes", "no"), 1)])
def test_what_changed_between_two_models_is_recovered_whatever_the_order_of_their_labels(target, sign):
    def old(words):
        return 1.5 + 2 * ("good" in words) + ("fun" in words)

    def new(words):
        return old(words) - 3 * ({"not", "good"} <= words) + 0.5 * ("fun" in words)

    first, second = (
        function(lambda w: [-1, new(w) - 1], ("no", "yes")),
        function(lambda w: [old(w) + 2, 2], ("YES", "NO")),
    )
    f = against(first, second, "not good but fun", target)
    assert terms(f) == {(3,): 0.5 * sign, (0, 1): -3 * sign}
    assert (f.base_value, f.prediction) == pytest.approx((0, -2.5 * sign))
    counts = []
    assert f.ask(every(4), again=True, progress=counts.append)[1] == {}
    assert sum(counts) == 16


def test_models_with_other_tokenizers_equal_their_direct_calls():
    ours, theirs = tiny_models.encoder(), tiny_models.decoder(tiny_models.SENTIMENTS[::-1])
    f = against(as_classifier(*ours), as_classifier(*theirs), SENTENCE, "POSITIVE")
    masked, dropped = "Her acting [MASK] fails to impress", "Her acting fails to impress"
    direct = log_odds(logits(*ours, masked), 1) - log_odds(logits(*theirs, dropped), 0)
    assert f([[1, 1, 0, 1, 1, 1]]) == pytest.approx([direct], abs=1e-4)


def test_features_are_those_that_both_models_can_hide():
    short, long = tiny_models.encoder(max_position_embeddings=6), tiny_models.roberta()
    first, second, text = as_classifier(*short), as_classifier(*long), "a unforgettably good film"
    assert against(first, second, text).features == text.split()
    assert against(first, second, text, features=[(21, 25), (0, 1), (2, 15)]).features == [
        "film",
        "a",
        "unforgettably",
    ]
    f = against(first, second, text, 1, "tokens")
    assert "".join(f.features) == text.replace(" ", "")
    assert not f.layout.unread
    kept = np.array([[span.start < 21 for span in f.layout.spans]])
    direct = Oracle(first, text, 1).prediction - Oracle(second, text, 1)([[1, 1, 1, 0]])
    assert f(kept) == pytest.approx(direct, abs=1e-4)


def test_a_reference_and_another_model_go_together():
    first = with_reference(function(lambda words: 7.0 - 2 * ("Jamal" in words)), "Emily is a good nurse")
    second = with_reference(function(lambda words: 7.0 + ("good" in words)), "Emily is a good nurse")
    assert terms(against(first, second, "Jamal is a nurse")) == {(): -1, (0,): -2, (1,): 1}


def test_image_models_with_other_crops_hide_the_same_pixels():
    picture, (cropping, squeezing) = tiny_models.picture(), (tiny_models.resnet(), tiny_models.vit())
    stripes = np.arange(96)[None].repeat(72, axis=0) // 12
    first, second = as_classifier(*squeezing), as_classifier(*cropping)
    f, kept = against(first, second, picture, 1, stripes), np.array([[1, 0, 1, 1, 0, 1, 0, 1]])
    ours, theirs = (Oracle(each, picture, 1, stripes) for each in (first, second))
    assert (f.n, theirs.n) == (8, 6)
    assert f(kept) == pytest.approx(ours(kept) - theirs(kept[:, 1:-1]), abs=1e-4)
    back = against(second, first, picture, 1)
    direct = log_odds(logits(*cropping, picture), 1) - log_odds(logits(*squeezing, picture), 1)
    assert back(np.ones((1, back.n))) == pytest.approx([direct], abs=1e-4)


@pytest.mark.parametrize(
    ("labels", "outputs", "message"),
    [
        (("ham", "spam"), [2, -1], "labels differ: one has no, yes, and the other has ham, spam"),
        (("no", "maybe", "yes"), [2, -1, 0], "labels differ"),
        (None, [2, -1], "name them alike with labels="),
        (("no", "yes"), [0.0, 1.0], "one scale"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(labels, outputs, message):
    with pytest.raises(ValueError, match=message):
        against(function(lambda _: [-1, 2], ("no", "yes")), function(lambda _: outputs, labels), "a b")
