"""What the features of a text are, and what a model is given when some are hidden."""

import re

import numpy as np
import pytest
import torch
import transformers

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from sparse_mobius.sampling import all_masks

AWKWARD = [
    "an unforgettably lackluster film",
    "Good, but not great!",
    "bad bad bad",
    "café naïve señor",
    "  “good”\tbut\r\n\nnot  ‘great’ ",
    "هذا الفيلم رائع",
    "<b>x</b> & <script> =1+1 a_b^c \\d",
    "good [SEP] </s> [MASK] <mask> <pad> bad",
    "good \u200b 👍🏽 e\u0301",
]


@pytest.fixture(scope="module", params=["encoder", "roberta", "decoder", "bart"])
def pair(request):
    return getattr(tiny, request.param)()


def shown(x, masks, features=None, **options):
    """What a callable is given for these masks."""
    seen = []
    f = MobiusExplainer(lambda texts: seen.extend(texts) or [0.0] * len(texts), **options).oracle(
        x, features=features
    )
    assert seen[1] == x
    return f.masked.inputs(np.array(masks, bool))


def labels(x, features=None):
    return MobiusExplainer(lambda texts: [0.0] * len(texts)).oracle(x, features=features).features


@pytest.mark.parametrize("text", AWKWARD)
def test_words_are_as_typed_and_keeping_all_is_the_models_own_output(pair, text):
    f = MobiusExplainer(*pair).oracle(text, target=1)
    assert f.features == text.split() == labels(text)
    assert f.prediction == pytest.approx(tiny.log_odds(tiny.logits(*pair, text), 1), abs=1e-4)
    masks = np.random.default_rng(0).random((12, f.n)) < 0.5
    assert f(masks) == pytest.approx([f(mask[None])[0] for mask in masks], abs=1e-4)


def test_each_token_of_a_hidden_word_becomes_the_mask_token():
    pair = tiny.encoder()
    f = MobiusExplainer(*pair).oracle("an unforgettably lackluster film!")
    assert f.token_features.tolist() == [-1, 0, 1, 1, 1, 2, 2, 3, 3, -1]
    assert f.outputs([[1, 0, 1, 0]])[0] == pytest.approx(
        tiny.logits(*pair, "an [MASK] [MASK] [MASK] lackluster [MASK] [MASK]"), abs=1e-5
    )


@pytest.mark.parametrize(("hide", "stand_in"), [("drop", ""), ("[UNK]", "[UNK]"), ("mask", "[MASK]")])
def test_other_ways_of_hiding(hide, stand_in):
    pair, words = tiny.encoder(), ["not", "a", "good", "film"]
    f = MobiusExplainer(*pair, hide=hide).oracle(" ".join(words))
    texts = [" ".join(np.where(mask, words, stand_in)) for mask in all_masks(4)]
    assert f.outputs(all_masks(4)) == pytest.approx(
        np.array([tiny.logits(*pair, t) for t in texts]), abs=1e-5
    )


@pytest.mark.parametrize("hide", ["<mask>", "blur", "not good"])
def test_a_placeholder_must_be_one_token(hide):
    with pytest.raises(ValueError, match="one token"):
        MobiusExplainer(*tiny.encoder(), hide=hide)


def test_a_decoder_drops_words_and_reads_a_lone_start_token_for_nothing():
    model, tokenizer = tiny.decoder()
    f = MobiusExplainer(model, tokenizer).oracle("Her acting never fails")
    masks = [[1, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0], [1, 1, 0, 1]]
    texts = ["Her never fails", " acting", "<s>", "Her acting fails"]
    assert f.outputs(masks) == pytest.approx(
        np.array([tiny.logits(model, tokenizer, t) for t in texts]), abs=1e-5
    )
    assert model.config.pad_token_id is None
    assert tokenizer.pad_token is None


def test_a_pair_has_features_in_both_texts_and_keeps_its_separators():
    pair, x = tiny.encoder(tiny.NLI), ("a good film", "not bad")
    explanation = MobiusExplainer(*pair)(x, target="neutral")
    assert explanation.features == ["a", "good", "film", "not", "bad"]
    assert explanation.prediction == pytest.approx(tiny.log_odds(tiny.logits(*pair, x), 1), abs=1e-5)
    for hide, hidden in (None, ("film", "not")), ("mask", ("[MASK] [MASK] film", "not [MASK]")):
        outputs = MobiusExplainer(*pair, hide=hide).oracle(x).outputs([[0, 0, 1, 1, 0]])
        assert outputs[0] == pytest.approx(tiny.logits(*pair, hidden), abs=1e-5)
    assert abs(explanation.spectrum[1, 4]) > 1e-4
    assert shown(x, [[1, 0, 1, 0, 1]]) == [("a film", "bad")]


def test_only_the_given_spans_of_a_template_are_hidden():
    pair, text, spans = tiny.encoder(), "the film : not good . is this bad ?", [(15, 19), (11, 14)]
    f = MobiusExplainer(*pair).oracle(text, features=spans)
    assert (f.features, f.positions.tolist()) == (["good", "not"], [1, 0])
    assert f.outputs([[0, 1]])[0] == pytest.approx(
        tiny.logits(*pair, text.replace("good", "[MASK]")), abs=1e-5
    )
    assert shown(text, [[0, 1]], spans) == ["the film : not . is this bad ?"]


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([(0, 3), (2, 5)], "overlap"),
        ([(0, 99)], "within"),
        ([(3, 3)], "non-empty"),
        ([(0, 2), (2, 4)], "share the token 'good'"),
        ([], "nothing to explain"),
        ([(0.0, 2.0)], "character spans"),
        (["good", "ok"], "character spans"),
        ("grid", "'words', 'sentences'"),
        ("", "'words', 'sentences'"),
    ],
)
def test_bad_features_are_refused(features, cause):
    with pytest.raises(ValueError, match=cause):
        MobiusExplainer(*tiny.encoder()).oracle("good film", features=features)


def test_tokens_are_shown_as_typed(pair):
    text = "An unforgettably café 👍"
    f = MobiusExplainer(*pair).oracle(text, features="tokens")
    assert f.n > 4
    assert "".join(f.features) == text.replace(" ", "")


def test_sentences():
    text = 'Dr. Who met J. Doe, e.g. at 3.5 km. "Good!" Was it?<br /><br />No\n很好。不好'
    expected = [
        "Dr. Who met J. Doe, e.g. at 3.5 km.",
        '"Good!"',
        "Was it?<br /><br />",
        "No",
        "很好。",
        "不好",
    ]
    assert labels(text, "sentences") == expected
    assert MobiusExplainer(*tiny.encoder()).oracle(text, features="sentences").features == expected


def test_scripts_without_spaces_have_several_features():
    assert labels("这部「电影」很好，DVD也是") == [
        "这",
        "部",
        "「电",
        "影」",
        "很",
        "好，",
        "DVD",
        "也",
        "是",
    ]
    assert labels("このコーヒーは") == ["こ", "の", "コーヒー", "は"]
    assert shown("很好 看", [[1, 0, 1], [0, 1, 1]]) == ["很 看", "好 看"]
    assert MobiusExplainer(*tiny.encoder()).oracle("电影很好").features == ["电", "影", "很", "好"]
    # This tokenizer has one token for the first two characters.
    assert MobiusExplainer(*tiny.decoder()).oracle("电影 很好").features == ["电影", "很", "好"]


@pytest.mark.parametrize("side", ["right", "left"])
def test_words_past_the_models_limit_are_marked_unread(pair, side):
    model, tokenizer = pair
    tokenizer.truncation_side = side
    words = np.random.default_rng(0).choice([*tiny.WORDS.split(), "unforgettably"], 900).tolist()
    text = " ".join(words)
    f = MobiusExplainer(model, tokenizer).oracle(text, target=0)
    own = tiny.logits(model, tokenizer, text, truncation=True, max_length=128)
    tokenizer.truncation_side = "right"
    assert f.prediction == pytest.approx(tiny.log_odds(own, 0), abs=1e-4)
    ((_, start, end),) = f.layout.unread
    unread = text[start:end].split()
    assert words == (f.features + unread if side == "right" else unread + f.features)
    assert set(f.token_features) == {-1, *range(f.n)} or set(f.token_features) == set(range(f.n))


class WithoutOffsets(transformers.PreTrainedTokenizer):
    """WordPiece, in Python."""

    model_input_names = ("input_ids", "token_type_ids", "attention_mask")

    def __init__(self):
        self.twin, self.table = tiny.wordpiece_tokenizer(), tiny.wordpiece_vocabulary()
        special = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
        super().__init__(special_tokens_pattern="cls_sep", **special)

    vocab_size = property(lambda self: len(self.table))

    def get_vocab(self):
        return dict(self.table)

    def _tokenize(self, text):
        return self.twin.tokenize(text)

    def _convert_token_to_id(self, token):
        return self.table[token]

    def _convert_id_to_token(self, index):
        return list(self.table)[index]


@pytest.mark.parametrize("features", ["words", "tokens"])
@pytest.mark.parametrize(
    "x", ["An unforgettably  bad film!", ("not good", "lackluster film"), "not bad, " * 90]
)
def test_a_tokenizer_without_offsets_gives_the_same_features(x, features):
    model, tokenizer = tiny.encoder()
    slow, fast = (
        MobiusExplainer(model, t).oracle(x, features=features) for t in (WithoutOffsets(), tokenizer)
    )
    assert slow.layout == fast.layout
    assert slow.token_features.tolist() == fast.token_features.tolist()


def test_a_model_of_characters():
    sizes = tiny.SMALL | {"num_hash_buckets": 64, "max_position_embeddings": 64, "num_hash_functions": 2}
    pair = (
        tiny.build("CanineForSequenceClassification", tiny.SENTIMENTS, **sizes),
        transformers.CanineTokenizer(),
    )
    f = MobiusExplainer(*pair).oracle("café not bad")
    assert f.token_features.tolist() == [-1, 0, 0, 0, 0, -1, 1, 1, 1, -1, 2, 2, 2, -1]
    assert f.outputs([[1, 1, 1]])[0] == pytest.approx(tiny.logits(*pair, "café not bad"), abs=1e-5)


def test_a_plain_torch_module_with_a_tokenizer():
    class Bag(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weights", torch.arange(200.0))

        def forward(self, input_ids):
            return self.weights[input_ids].sum(1)

    vocabulary = tiny.wordpiece_vocabulary()
    spectrum = MobiusExplainer(Bag(), tiny.wordpiece_tokenizer())("not good").spectrum
    assert (spectrum[0,], spectrum[1,]) == tuple(
        vocabulary[w] - vocabulary["[MASK]"] for w in ("not", "good")
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_callable_reads_exactly_the_kept_words(seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(["a", "b,", "“c”", "d-e", "é"], 9)
    text = "".join(rng.choice([" ", "  ", "\n", "\t"]) + word for word in words)
    masks = rng.random((8, 9)) < 0.5
    masks[:, :2] = [False, True] if seed % 2 else [True, False]
    assert [t.split() for t in shown(text, masks)] == [words[mask].tolist() for mask in masks]
    assert shown(" ".join(words), masks) == [" ".join(words[mask]) for mask in masks]
    for replaced, mask in zip(shown(text, masks, hide="[MASK]"), masks, strict=True):
        assert replaced.split() == np.where(mask, words, "[MASK]").tolist()
        assert re.findall(r"\s+", replaced) == re.findall(r"\s+", text)


@pytest.mark.parametrize("x", ["", "   ", None, 3.5, b"good", ("good", ""), ("a", "b", "c"), ("good", None)])
def test_what_is_not_a_text_is_named(x):
    for explainer in MobiusExplainer(*tiny.encoder()), MobiusExplainer(lambda texts: [0] * len(texts)):
        with pytest.raises((TypeError, ValueError), match=f"must.*got {re.escape(repr(x))}"):
            explainer(x)


def test_limits_on_a_text():
    with pytest.raises(ValueError, match="at most 4,096 features; got 5,000"):
        labels("good " * 5000)
    with pytest.raises(ValueError, match="at most 2,000,000 characters"):
        labels("good " * 500_000)


def test_a_stand_in_takes_the_place_of_a_whole_feature():
    pair = tiny.encoder()
    f = MobiusExplainer(*pair, hide="good").oracle("an unforgettably lackluster film")
    expected = [tiny.logits(*pair, text) for text in ("an good good film", "good unforgettably good good")]
    assert f.outputs([[1, 0, 0, 1], [0, 1, 0, 0]]) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_function_of_texts_cannot_blur():
    with pytest.raises(ValueError, match="is for images"):
        shown("good film", [[0, 1]], hide="blur")


def test_characters_are_features_and_one_word_points_to_them():
    explainer = MobiusExplainer(lambda texts: [text.count("KR") for text in texts])
    spectrum = explainer("MKTAYIAKRQ", features="characters", budget=None).spectrum
    assert dict(spectrum) == pytest.approx({(7, 8): 1})
    assert 'features="characters"' in explainer.oracle("MKTAYIAKRQ").notes()[0]
    assert labels("e\u0301 👍🏽a", "characters") == ["e\u0301", "👍🏽", "a"]


def test_line_breaks_in_html_part_words_and_are_never_hidden(pair):
    text = "It was awful.<br /><br />Great cast"
    f = MobiusExplainer(*pair).oracle(text)
    assert f.features == labels(text) == ["It", "was", "awful.", "Great", "cast"]
    assert f.outputs([[1] * 5])[0] == pytest.approx(tiny.logits(*pair, text), abs=1e-5)
    assert shown(text, [[1, 1, 1, 0, 1]]) == ["It was awful.<br /><br /> cast"]


def test_a_lone_surrogate_is_named():
    with pytest.raises(ValueError, match=r"lone surrogate '\\ud83d' at character 5"):
        MobiusExplainer(*tiny.encoder())("good \ud83d film")


def test_other_whole_texts_are_scored_in_batches(pair):
    texts = ["good film", "bad", "not great", ("a film", "bad")]
    expected = np.array([tiny.logits(*pair, text) for text in texts])
    assert MobiusExplainer(*pair).oracle("good").masked.score(texts) == pytest.approx(expected, abs=1e-5)
