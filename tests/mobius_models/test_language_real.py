"""Real language models: against transformers called directly, and against llama.cpp's server."""

import json
import shutil
import socket
import subprocess
import time
from http.client import HTTPConnection
from itertools import product

import gguf
import numpy as np
import pytest
import torch
import transformers

from language_models import SMOL, label_log_probabilities
from mobius_models import Options, Oracle, as_classifier

PROMPT = "Review: {text}\nIs this review positive or negative? Answer with one word."
LABELS = ("negative", "positive")
TEXT = "never fails to impress"


def local(name):
    try:
        return as_classifier(name, None, Options(LABELS, device="cpu", prompt=PROMPT))
    except OSError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def smol():
    return local(SMOL)


@pytest.mark.parametrize("name", [SMOL, "google/flan-t5-small"])
def test_the_prediction_is_the_log_odds_computed_directly(name, smol):
    f = Oracle(smol if name == SMOL else local(name), TEXT, "positive")
    auto = transformers.AutoModelForCausalLM if name == SMOL else transformers.AutoModelForSeq2SeqLM
    model, tokenizer = auto.from_pretrained(name, dtype=torch.float32), tokenizer_of(name)
    negative, positive = label_log_probabilities(model, tokenizer, PROMPT.format(text=TEXT), LABELS)
    assert f.prediction == pytest.approx(positive - negative, abs=1e-4)


def test_rough_calls_are_close_and_leave_the_full_ones_as_they_were(smol):
    masked, masks = smol.mask(TEXT, None), np.eye(4, dtype=bool)[:2]
    inputs = (masked, masked.rough(), masked)
    before, rough, after = (each.outputs(masks, lambda *_: None) for each in inputs)
    np.testing.assert_allclose(rough, before, atol=0.2)
    np.testing.assert_array_equal(after, before)


def tokenizer_of(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def write_gguf(path, model, tokenizer):
    """A Llama with SmolLM's tokenizer, in llama.cpp's format."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    ids, special = range(len(tokenizer)), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.named_parameters():
        array = weights.detach().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp interleaves the two halves of each head
            halves = array.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            array = halves.swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture
def llama_server(smol, tmp_path):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH; conda-forge has it as llama.cpp")
    path, log = tmp_path / "smol.gguf", tmp_path / "server.log"
    write_gguf(path, smol.module, tokenizer_of(SMOL))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "llama-server",
        "-m",
        path,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "2048",
        "-t",
        "1",
    ]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            path.unlink()


def test_the_terms_from_llama_server_are_those_of_the_local_model(smol, llama_server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    served = as_classifier("smol", None, Options(LABELS, prompt=PROMPT, base_url=llama_server))
    masks = np.array(list(product([False, True], repeat=4)))
    contains = (masks[:, None] >= masks).all(2)
    theirs, ours = (np.linalg.solve(contains, Oracle(each, TEXT, 1)(masks)) for each in (served, smol))
    assert np.abs(ours[1:]).max() > 0.5
    np.testing.assert_allclose(theirs, ours, atol=0.05)
