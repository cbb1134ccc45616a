"""The models behind the fixtures that release 0.2 saved. Changing them would orphan those files."""

import numpy as np
import torch
import transformers

LABELS = ["NEGATIVE", "POSITIVE"]
ROWS = [
    "not good",
    "the film was not good but the plot was very bad too",
    "a bad plot",
    "very good film",
    "the plot was not bad and the film was very good",
]


def review_model(texts):
    words = [set(text.split()) for text in texts]
    score = np.array([2 * ("good" in w) - 1.5 * ("bad" in w) - 3 * ({"not", "good"} <= w) for w in words])
    positive = 1 / (1 + np.exp(-score - np.tanh([len(text) / 30 for text in texts])))
    return np.stack([1 - positive, positive], axis=1)


def brightness(images):
    return [float(np.asarray(image, float)[:12].mean()) / 50 for image in images]


def pictures():
    rows, columns = np.mgrid[:24, :24]
    return [np.stack([rows * k, columns * 10, rows * columns // 3], 2).astype(np.uint8) for k in (4, 7, 10)]


def bert():
    """Its weights come from a formula, so they do not depend on torch's random numbers."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(ROWS).split()))]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=len(tokens), id2label=dict(enumerate(LABELS)), **sizes)
    with torch.random.fork_rng():
        model = transformers.BertForSequenceClassification(config).eval()
    for name, weights in model.named_parameters():
        waves = np.sin(np.arange(weights.numel()) ** 2 + len(name)).reshape(weights.shape)
        weights.data = torch.tensor(0.6 * waves + ("LayerNorm.weight" in name), dtype=torch.float32)
    return model, transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
