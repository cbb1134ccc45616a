"""Tiny, randomly initialised Hugging Face models. They need no download, and are the same on every run."""

import string

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

SENTENCE = "Her acting never fails to impress"
WORDS = "her acting never fails to impress an film good but not great bad the a is this example un lack"
SENTIMENTS = ("NEGATIVE", "POSITIVE")
NLI = ("contradiction", "neutral", "entailment")
ANIMALS = ("tabby, tabby cat", "tiger cat", "bull mastiff")
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def wordpiece_vocabulary():
    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["##forget", "##tably", "##luster", *(f"##{letter}" for letter in letters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(), *letters, *pieces]
    return {
        token: i for i, token in enumerate(dict.fromkeys([*tokens, *string.punctuation, *"这部电影很好"]))
    }


def wordpiece_tokenizer(**settings):
    """As BERT's, with no known limit on length unless one is given."""
    return transformers.BertTokenizer(vocab=wordpiece_vocabulary(), **settings)


def byte_tokenizer(separators=False):
    """As GPT-2's, with neither mask nor pad token; or with `separators`, as RoBERTa's and BART's."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([WORDS, SENTENCE, "电影"], trainer)
    special = {"bos_token": "<s>", "eos_token": "</s>"}
    if separators:
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        special |= {"pad_token": "<pad>", "mask_token": "<mask>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


def build(architecture, labels, seed=0, **settings):
    """`architecture` is a class's name in transformers."""
    model_class = getattr(transformers, architecture)
    config = model_class.config_class(
        id2label=dict(enumerate(labels)), label2id={label: i for i, label in enumerate(labels)}, **settings
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return model_class(config).eval()


def encoder(labels=SENTIMENTS, **settings):
    """A BERT and its tokenizer. Large weights make its words interact."""
    tokenizer = wordpiece_tokenizer()
    sizes = SMALL | {"vocab_size": len(tokenizer), "max_position_embeddings": 128, "initializer_range": 0.4}
    return build("BertForSequenceClassification", labels, **sizes | settings), tokenizer


def roberta(labels=SENTIMENTS):
    tokenizer = byte_tokenizer(separators=True)
    sizes = SMALL | {"vocab_size": len(tokenizer), "max_position_embeddings": 130, "initializer_range": 0.4}
    return build("RobertaForSequenceClassification", labels, **sizes), tokenizer


def decoder(labels=SENTIMENTS):
    """A GPT-2 with a classification head."""
    tokenizer = byte_tokenizer()
    sizes = {"vocab_size": len(tokenizer), "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 128}
    ends = {"bos_token_id": 0, "eos_token_id": 2}
    return build("GPT2ForSequenceClassification", labels, initializer_range=0.4, **sizes, **ends), tokenizer


def bart(labels=NLI):
    tokenizer = byte_tokenizer(separators=True)
    sizes = {"vocab_size": len(tokenizer), "d_model": 16, "max_position_embeddings": 128, "init_std": 0.4}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
    return build("BartForSequenceClassification", labels, **sizes), tokenizer


def resnet(labels=ANIMALS):
    """A ResNet, and a processor that scales the short side to 64 and crops the middle 56 × 56."""
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 56}, crop_pct=0.875)
    return build("ResNetForImageClassification", labels, **sizes), processor


def vit(labels=ANIMALS):
    """A ViT, and a processor that squeezes the image to 56 × 56."""
    sizes = SMALL | {"image_size": 56, "patch_size": 8, "initializer_range": 0.2}
    processor = transformers.ViTImageProcessorPil(size={"height": 56, "width": 56})
    return build("ViTForImageClassification", labels, **sizes), processor


def saved(folder, model, preprocessor):
    """A folder that loads like a model's name."""
    model.save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return str(folder)


def picture(width=96, height=72, seed=0):
    """Smooth patches of colour."""
    colours = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.BICUBIC)


def logits(model, preprocessor, x, **settings):
    """The model called directly on one text, pair or PIL image."""
    if isinstance(x, Image.Image):
        inputs = preprocessor(images=x, return_tensors="pt").to(model.dtype)
    else:
        inputs = preprocessor(*(x if isinstance(x, tuple) else (x,)), return_tensors="pt", **settings)
    with torch.no_grad():
        return model(**inputs).logits[0].double().numpy()


def log_odds(scores, index):
    shares = np.exp(scores - scores.max())
    return np.log(shares[index] / np.delete(shares, index).sum())
