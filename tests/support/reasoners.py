"""Chat templates in the manner of each family of reasoning models, and how each writes a reply."""

from scripted import scripted_model

from steering_harness import evaluate

THINK_TAGS = ["<think>", "</think>"]
_TURNS = "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}{{ eos_token }}{% endfor %}"

OPENS_THINKING = {
    "template": (
        "{% for turn in messages %}[{{ turn.role }}]"
        "{% if turn.role == 'assistant' %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
        "{{ turn.content }}{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '[assistant]<think>\\n' }}{% endif %}"
    ),
    "special": THINK_TAGS,
}
HAS_A_SWITCH = {
    "template": (
        _TURNS + "{% if add_generation_prompt %}[assistant]"
        "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}{% endif %}"
    ),
    "special": THINK_TAGS,
}
OFF_BY_DEFAULT = {
    "template": (
        _TURNS
        + "{% if add_generation_prompt %}[assistant]{{ '<think>' if thinking else '</think>' }}{% endif %}"
    ),
    "special": THINK_TAGS,
}
GPT_OSS = {
    "template": (
        "{% for turn in messages %}<|start|>{{ turn.role }}"
        "{% if turn.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ turn.content }}"
        "{{ '<|return|>' if turn.role == 'assistant' and loop.last else '<|end|>' }}{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
    ),
    "special": ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"],
    "end": "<|return|>",
}
GEMMA_4 = {
    "template": (
        "{% for turn in messages %}<|turn>{{ turn.role | replace('assistant', 'model') }}"
        "{{ '\\n' + turn.content + '<turn|>\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|turn>model\\n' }}{% endif %}"
    ),
    "special": ["<|turn>", "<|channel>", "<channel|>"],
    "end": "<turn|>",
}
FINAL = "<|channel|>final<|message|>"

FAMILIES = {
    "model_opens": ({"special": THINK_TAGS}, "<think>", "</think>"),
    "template_opens": (OPENS_THINKING, "", "\n</think>\n\n"),
    "switch": (HAS_A_SWITCH, "<think>\n", "\n</think>\n\n"),
    "no_tokens": ({}, "<think>", "</think>"),
    "gpt_oss": (GPT_OSS, "<|channel|>analysis<|message|>", f"<|end|><|start|>assistant{FINAL}"),
    "gemma_4": (GEMMA_4, "<|channel>thought\n", "<channel|>"),
}
"""The template and tokens, and what the model writes before and after its thinking."""

THOUGHT, ANSWER = "Maybe 12.\n\nLet me add again.", "It is 7."


def thinker(name, thought=THOUGHT, answer=ANSWER):
    family, opening, closing = FAMILIES[name]
    reply = opening + thought + ("" if answer is None else closing + answer)
    return scripted_model(reply, **family), reply


def only_sample(model, task, **options):
    (sample,) = evaluate(model, task, **options)["samples"]["t"]
    return sample
