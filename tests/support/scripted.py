"""Tiny models that give a fixed reply, and small task files that ask for it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as tf

from steering_harness.backends.scripted import END, PLAIN_CHAT, byte_tokenizer

torch.set_num_threads(1)

COMMAND = str(Path(sys.executable).with_name("steer-eval"))
QUESTION = "What is 3 + 4?"
WIDTH, DEPTH, CONTEXT = 16, 5, 256


def scripted_model(reply, template=PLAIN_CHAT, special=(), end=END, question=QUESTION, folder="model"):
    """Save a GPT-2 that answers `question`, in chat format, with `reply` and then `end`. Returns `folder`.

    Each position's embedding names the next token, and the blocks add nothing. So any prompt of the same
    length gets the same reply, and so does one that is steered with a short vector.
    """
    tokenizer = byte_tokenizer(template, special, end)
    turns = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    start, script = len(tokenizer.encode(prompt)) - 1, tokenizer.encode(reply)
    following = torch.full((CONTEXT,), tokenizer.eos_token_id)
    following[start : start + len(script)] = torch.tensor(script, dtype=torch.long)

    one_hot = torch.eye(len(tokenizer))
    model = _gpt2(tokenizer, n_embd=len(tokenizer), n_head=1, n_layer=2, n_inner=4)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
        model.transformer.wpe.weight.copy_(100 * one_hot[following])
        model.transformer.ln_f.weight.fill_(1)
        model.lm_head.weight.copy_(one_hot)
    return saved(model, tokenizer, folder)


def random_model(template=PLAIN_CHAT, special=(), end=END):
    """A seeded GPT-2 of DEPTH and WIDTH, whose output depends on all it reads, and its tokenizer."""
    tokenizer = byte_tokenizer(template, special, end)
    return _gpt2(tokenizer, n_embd=WIDTH, n_head=2, n_layer=DEPTH, initializer_range=0.3), tokenizer


def _gpt2(tokenizer, **sizes):
    torch.manual_seed(0)
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    config = tf.GPT2Config(
        vocab_size=len(tokenizer), n_positions=CONTEXT, tie_word_embeddings=False, **ends, **sizes
    )
    return tf.GPT2LMHeadModel(config).eval()


def saved(model, tokenizer, folder="model"):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def plain_loglikelihood(model, tokenizer, prompt, text, layer=None, vector=None):
    """Of `text` after `prompt`, by one ordinary forward, with `vector` added to block `layer`'s output."""
    tokens, count = torch.tensor([tokenizer.encode(prompt + text)]), len(tokenizer.encode(text))
    added = 0 if vector is None else torch.as_tensor(vector)
    block = model.transformer.h[layer or 0]
    with torch.no_grad(), block.register_forward_hook(lambda _module, _inputs, states: states + added):
        scores = model(tokens).logits[0, -count - 1 : -1].log_softmax(-1)
    return float(scores.gather(1, tokens[0, -count:, None]).sum())


def write(name, content):
    """Text as it is, and anything else as JSON, which is YAML too. Returns `name`."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


def chat_task(name="t", **keys):
    """Write a task that asks QUESTION, whose target is 7, and return its file's name."""
    usual = {
        "task": name,
        "dataset_path": write(f"{name}.json", [{"q": QUESTION, "a": "7"}]),
        "prompt_format": "chat",
        "doc_to_text": "q",
        "doc_to_target": "a",
    }
    if "output_type" not in keys:
        usual["generation_kwargs"] = {"max_gen_toks": 100, "until": []}
    return write(f"{name}.yaml", usual | keys)


def scoring_task(name="t", **keys):
    """Write a task that scores " 7" after QUESTION as plain text, and return its file's name."""
    usual = {"prompt_format": "plain", "output_type": "loglikelihood", "doc_to_target": " 7"}
    return chat_task(name, **usual | keys)


def steer_eval(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Each case works in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
