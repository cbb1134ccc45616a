"""Tiny language models, log-probabilities computed the plain way, and a mock of a chat server."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import torch
import transformers

import tiny_models

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = (
    "{% for message in messages %}<s>{{ message.role }}\n{{ message.content | trim }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
LLAMA = tiny_models.SMALL | {"num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 256}
SIZES = {
    "LlamaForCausalLM": LLAMA,
    "MistralForCausalLM": LLAMA | {"sliding_window": 8},
    "Gemma2ForCausalLM": LLAMA | {"sliding_window": 8, "final_logit_softcapping": 2.0},
    "GPT2LMHeadModel": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 256},
    "BloomForCausalLM": {"hidden_size": 16, "n_layer": 2, "n_head": 2},
    "MambaForCausalLM": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4},
    "T5ForConditionalGeneration": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2},
}


def tiny(architecture="LlamaForCausalLM", chat=True):
    tokenizer = tiny_models.byte_tokenizer()
    tokenizer.chat_template = CHAT if chat else None
    model_class = getattr(transformers, architecture)
    ids = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = model_class.config_class(
        vocab_size=len(tokenizer), initializer_range=0.3, **ids, **SIZES[architecture]
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return model_class(config).eval(), tokenizer


def prompt_ids(tokenizer, message):
    if not tokenizer.chat_template:
        return tokenizer(message)["input_ids"]
    chat = [{"role": "user", "content": message}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


def log_probability(model, prompt, reply):
    """One pass for one reply, with no cache, padding or batch."""
    reply = list(reply)
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            logits = model(input_ids=torch.tensor([prompt]), labels=torch.tensor([reply])).logits[0]
        else:
            logits = model(input_ids=torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
    return float(logits.double().log_softmax(-1)[range(len(reply)), reply].sum())


def label_log_probabilities(model, tokenizer, message, labels, prompt=None):
    prompt = prompt or prompt_ids(tokenizer, message)
    totals = []
    for label in labels:
        forms = [space + form for form in (label, label.capitalize()) for space in ("", " ")]
        replies = {tuple(tokenizer(form, add_special_tokens=False)["input_ids"]) for form in forms}
        totals.append(np.logaddexp.reduce([log_probability(model, prompt, reply) for reply in replies]))
    return np.array(totals)


def completion(probabilities=None, content="", **more):
    """A reply whose likeliest first tokens have these probabilities. One of 0 is given as OpenAI does."""
    top = [{"token": t, "logprob": np.log(p) if p else -9999.0} for t, p in (probabilities or {}).items()]
    logprobs = {"content": [{**top[0], "top_logprobs": top}]} if top else None
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "logprobs": logprobs}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}, **more}


@contextmanager
def mock_server(respond):
    """Yields a server on this machine. `respond(request)` gives a reply, or a status and a reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request |= {"text": request["messages"][0]["content"], "key": self.headers["Authorization"]}
            server.requests.append(request)
            reply = respond(request)
            status, reply = reply if isinstance(reply, tuple) else (200, reply)
            with suppress(ConnectionError):  # the client may have timed out
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
