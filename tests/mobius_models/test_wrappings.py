"""One planted classifier, wrapped in many ways, always has the same terms or is refused with the cause."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import expit, log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from sparse_mobius.sampling import all_masks

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

TEXT = "good film but bad"
WEIGHTS = {"good": 2.0, "film": 1.0, "bad": -1.5}
PLANTED = {(0,): 2.0, (1,): 1.0, (3,): -1.5}
TOKENIZER = tiny.wordpiece_tokenizer()


def z(texts):
    return np.array([sum(WEIGHTS.get(word, 0.0) for word in text.split()) for text in texts])


def logits(texts):
    """Both logits rise by 3 for "but", which changes no odds."""
    return np.stack([-z(texts) / 2, z(texts) / 2], 1) + [[3.0 * ("but" in text)] for text in texts]


def shares(texts):
    return softmax(logits(texts), axis=1)


class Planted(torch.nn.Module):
    def __init__(self, ending=None, config=None):
        super().__init__()
        vocabulary = tiny.wordpiece_vocabulary()
        self.table, self.head = torch.nn.Embedding(len(vocabulary), 2), torch.nn.Linear(2, 2, bias=False)
        with torch.no_grad():
            self.table.weight.zero_()
            for word, weight in WEIGHTS.items():
                self.table.weight[vocabulary[word], 0] = weight
            self.table.weight[vocabulary["but"], 1] = 3
            self.head.weight.copy_(torch.tensor([[-0.5, 1], [0.5, 1]]))
        self.ending = ending or torch.nn.Identity()
        if config:
            self.config = config

    def forward(self, input_ids, attention_mask):
        return self.ending(self.head((self.table(input_ids) * attention_mask[..., None]).sum(1)))


def renamed(forward):
    return type("Renamed", (Planted,), {"forward": forward})()


def gap(both):
    return both[:, 1] - both[:, 0]


def embedding(both):
    return torch.arange(8.0).expand(len(both), 8) + both[:, :1]


def example(rows=1):
    encoded = TOKENIZER([TEXT] * rows, return_tensors="pt")
    return {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"]}


def with_adapter():
    """The base model has half the weights, and the adapter the rest."""
    peft = pytest.importorskip("peft")
    model = peft.get_peft_model(Planted(), peft.LoraConfig(r=2, lora_alpha=2, target_modules=["head"]))
    with torch.no_grad():
        model.head.lora_A.default.weight.copy_(torch.eye(2))
        model.head.lora_B.default.weight.copy_(model.head.base_layer.weight.div_(2))
    return model


def hf(**settings):
    return transformers.BertConfig(id2label={0: "no", 1: "yes"}, **settings)


run = Planted.forward
ANY_BATCH = ({0: torch.export.Dim.AUTO},) * 2
MODULES = {
    "logits": Planted,
    "one logit": lambda: Planted(gap),
    "sigmoid": lambda: Planted(lambda y: gap(y).sigmoid()),
    "sigmoid by hand": lambda: Planted(lambda y: 1 / (1 + torch.exp(-gap(y)[:, None]))),
    "one column of a softmax": lambda: Planted(lambda y: y.softmax(1)[:, 1]),
    "softmax": lambda: Planted(torch.nn.Softmax(1)),
    "log-softmax": lambda: Planted(torch.nn.LogSoftmax(1)),
    "softmax and a config": lambda: Planted(torch.nn.Softmax(1), hf()),
    "softmax and a config of its own": lambda: Planted(
        torch.nn.Softmax(1), SimpleNamespace(id2label={0: "a", 1: "b"})
    ),
    "sigmoid and its backbone's config": lambda: Planted(
        lambda y: gap(y).sigmoid(), transformers.BertConfig()
    ),
    "one logit and its backbone's config": lambda: Planted(gap, transformers.BertConfig()),
    "independent sigmoids": lambda: Planted(lambda y: torch.stack([gap(y) - 3, gap(y)], 1).sigmoid(), hf()),
    "squeezed": lambda: Planted(torch.squeeze),
    "tuple": lambda: Planted(lambda y: (y,)),
    "loss first": lambda: Planted(lambda y: (y.sum(), y, y[:, None].expand(-1, 5, -1))),
    "embedding first, with labels": lambda: Planted(lambda y: (embedding(y), y), hf()),
    "probabilities and logits": lambda: Planted(lambda y: (y.softmax(1), y)),
    "prediction and logits": lambda: Planted(lambda y: [y.argmax(1), y]),
    "dict": lambda: Planted(lambda y: {"embedding": embedding(y), "logits": y}),
    "named tuple": lambda: Planted(lambda y: namedtuple("Reply", "pooled logits")(embedding(y), y)),
    "ids and mask": lambda: renamed(lambda self, ids, mask: run(self, ids, mask)),
    "mask first": lambda: renamed(lambda self, attn_mask, tokens, seg=None: run(self, tokens, attn_mask)),
    "x and lengths": lambda: renamed(
        lambda self, x, lengths: run(self, x, torch.arange(6) < lengths[:, None])
    ),
    "settings": lambda: renamed(
        lambda self, ids, return_attn=False, max_len=None, mask=None: run(self, ids[:, :max_len], mask)
    ),
    "keywords": lambda: renamed(lambda self, **given: run(self, given["input_ids"], given["attention_mask"])),
    "one dict": lambda: renamed(lambda self, batch: run(self, batch["input_ids"], batch["attention_mask"])),
    "one input at a time": lambda: renamed(lambda self, ids: run(self, ids.view(1, 6), torch.ones(1, 6))),
    "mixes its batch": lambda: Planted(lambda y: y.mean(0).expand_as(y)),
    "DataParallel": lambda: torch.nn.DataParallel(Planted()),
    "compiled": lambda: torch.compile(Planted()),
    "exported": lambda: torch.export.export(Planted(), tuple(example().values())).module(),
    "exported by keyword, for three": lambda: torch.export.export(Planted(), (), example(3)).module(),
    "exported for any batch": lambda: torch.export.export(
        Planted(lambda y: gap(y).sigmoid()), tuple(example(2).values()), dynamic_shapes=ANY_BATCH
    ).module(),
    "adapter": with_adapter,
    "float16": lambda: Planted(torch.nn.Softmax(1)).half(),
    "bfloat16": lambda: Planted(torch.nn.Softmax(1)).bfloat16(),
    "float64": lambda: Planted().double(),
}
FUNCTIONS = {
    "score": z,
    "logits": logits,
    "logits against a reference class": lambda t: np.stack([np.zeros(len(t)), z(t)], 1),
    "one probability": lambda t: expit(z(t)),
    "as Keras": lambda t: expit(z(t)).astype(np.float32)[:, None],
    "probabilities": shares,
    "percentages": lambda t: 100 * shares(t),
    "log-probabilities": lambda t: log_softmax(logits(t), axis=1),
    "lists": lambda t: shares(t).tolist(),
    "tensors": lambda t: list(torch.tensor(logits(t), requires_grad=True)),
    "a row of one batch each": lambda t: [shares([text]) for text in t],
    "table": lambda t: pd.DataFrame(shares(t)),
    "as ONNX": lambda t: [logits(t).astype(np.float32)],
    "as ONNX, with labels": lambda t: [shares(t).argmax(1), shares(t)],
    "as ONNX, with maps": lambda t: [shares(t).argmax(1), [dict(enumerate(row)) for row in shares(t)]],
    "dict": lambda t: {"logits": logits(t), "hidden": np.ones((len(t), 4))},
    "as a pipeline": lambda t: [
        sorted(
            ({"label": name, "score": p} for name, p in zip("ab", row, strict=True)),
            key=lambda e: -e["score"],
        )
        for row in shares(t)
    ],
}


def terms(explanation, least=1e-4):
    return {term: value for term, value in explanation.spectrum.items() if term and abs(value) > least}


@pytest.mark.parametrize("name", [*MODULES, *(f"function: {name}" for name in FUNCTIONS)])
def test_every_wrapping_has_the_planted_terms(name):
    given = (MODULES[name](), TOKENIZER) if name in MODULES else (FUNCTIONS[name.removeprefix("function: ")],)
    explanation = MobiusExplainer(*given)(TEXT)
    assert terms(explanation) == pytest.approx(PLANTED, abs=1e-4)
    assert explanation.prediction == pytest.approx(1.5, abs=1e-4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: (Planted(lambda y: (embedding(y), y)), TOKENIZER), r"\(1, 8\) and \(1, 2\)"),
        (lambda: (Planted(lambda y: y[:, None].expand(-1, 6, -1)), TOKENIZER), r"\(1, 6, 2\)"),
        (lambda: (renamed(lambda self, ids, mask, offsets: None), TOKENIZER), "needs 'offsets'"),
        (lambda: (lambda t: (np.ones((len(t), 5)) / 3, logits(t)),), r"\(1, 5\) and \(1, 2\)"),
        (lambda: (lambda t: [{"label": "a", "score": 0.9}] * len(t),), "top_k=None"),
        (lambda: (lambda t: z(t) - z(t).mean(),), "depends on the other inputs in its batch"),
    ],
)
def test_what_cannot_be_read_is_refused(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        MobiusExplainer(*make())(TEXT + " but good")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_probabilities_in_half_precision_are_log_odds_on_every_text(dtype):
    for texts in [TEXT, "good film", "bad the", "the a"], ["the a", "film bad", "good"]:
        explainer = MobiusExplainer(lambda t: torch.tensor(logits(t)).to(dtype).softmax(1).float())
        for text in texts:
            explanation = explainer(text, target=1)
            assert (explanation.scale, explanation.prediction) == (
                "log-odds",
                pytest.approx(z([text])[0], abs=0.02),
            )


def forest():
    rows = [" ".join(np.array(TEXT.split())[mask]) for mask in all_masks(4)] * 2
    model = make_pipeline(CountVectorizer(), RandomForestClassifier(30, random_state=0))
    return model.fit(rows, z(rows) > 0).predict_proba


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda t: softmax(2 * logits(t), axis=1).round(2),
        lambda: lambda t: np.eye(2)[(z(t) > 0).astype(int)],
        lambda: lambda t: expit(2 * z(t)).round(2).astype(np.float32),
        lambda: lambda t: expit(12 * z(t) - 17.3).astype(np.float32),  # 1 exactly, but only between the ends
        forest,
    ],
)
def test_no_term_of_coarse_probabilities_comes_from_clipping(make):
    function = make()
    explanation = MobiusExplainer(function)(TEXT)
    own = [np.ravel(function([text]))[-1] for text in ("good film", "good", "film", "")]
    assert explanation.scale in ("probability", "raw")
    assert explanation.spectrum[0, 1] == pytest.approx(np.dot(own, [1, -1, -1, 1]), abs=1e-6)


def test_log_odds_of_certainty_are_given_when_asked_for_with_a_note():
    f = MobiusExplainer(lambda t: np.eye(2)[(z(t) > 0).astype(int)], scale="log-odds").oracle(TEXT)
    assert f.prediction == pytest.approx(53 * np.log(2))
    assert "exactly 0 or 1" in f.notes()[0]


def test_scores_that_look_like_probabilities_at_the_ends_are_read_again_at_no_cost():
    sent = []
    explainer = MobiusExplainer(lambda t: sent.extend(t) or (z(t) + 1) / np.pi)
    explanation = explainer(TEXT)
    assert explanation.scale == "raw"
    assert terms(explanation) == pytest.approx({term: value / np.pi for term, value in PLANTED.items()})
    assert len(set(sent)) == 16 >= len(sent) - 2  # two repeats look for noise


def test_small_logits_of_a_module_are_no_probabilities():
    explanation = MobiusExplainer(Planted(lambda y: (y + 2) / 7.3), TOKENIZER)(TEXT)
    assert terms(explanation) == pytest.approx(
        {term: value / 7.3 for term, value in PLANTED.items()}, abs=1e-5
    )


def test_one_reading_holds_for_a_whole_run():
    rows = ["the a", "film", TEXT, "bad film"]
    results = MobiusExplainer(lambda t: expit(z(t)), progress=False).explain_many(rows)
    assert [(e.scale, e.prediction) for e in results] == [
        ("log-odds", pytest.approx(each)) for each in z(rows)
    ]
    explainer = MobiusExplainer(lambda t: (z(t) + 1.6) / np.pi)
    assert explainer("film bad").scale == "log-odds"
    with pytest.raises(ValueError, match=r'earlier inputs.*scale="raw"'):
        explainer(TEXT)
