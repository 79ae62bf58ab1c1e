"""The baselines: steering as a researcher writes it, with a forward hook and `generate`."""

import torch


def block(model, layer):
    return model.base_model.layers[layer]


def chat(tokenizer, text):
    if not tokenizer.chat_template:
        return text
    return tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
    )


@torch.inference_mode()
def last_states(model, tokenizer, texts, layer, batch_size):
    """Block `layer`'s output at the last token of each text."""
    states = []
    for start in range(0, len(texts), batch_size):
        prompts = [chat(tokenizer, text) for text in texts[start : start + batch_size]]
        inputs = tokenizer(
            prompts, return_tensors="pt", padding=True, padding_side="right", add_special_tokens=False
        )
        inputs = inputs.to(model.device)
        hidden = model.base_model(**inputs, output_hidden_states=True, use_cache=False).hidden_states[
            layer + 1
        ]
        states.append(hidden[torch.arange(len(hidden)), inputs.attention_mask.sum(1) - 1])
    return torch.cat(states)


@torch.inference_mode()
def steered_replies(model, tokenizer, question, additions, layer, new_tokens, batch_size):
    """One greedy reply for each row of `additions`, which is added at the last prompt token."""
    prompt = tokenizer(chat(tokenizer, question), return_tensors="pt", add_special_tokens=False).input_ids
    replies = []
    for batch in additions.split(batch_size):

        def inject(_module, _inputs, states, batch=batch):
            if states.shape[1] > 1:
                states[:, -1] += batch

        input_ids = prompt.expand(len(batch), -1).to(model.device)
        with block(model, layer).register_forward_hook(inject):
            output = model.generate(
                input_ids,
                attention_mask=torch.ones_like(input_ids),
                max_new_tokens=new_tokens,
                do_sample=False,
            )
        replies += tokenizer.batch_decode(output[:, prompt.shape[1] :], skip_special_tokens=True)
    return replies


@torch.inference_mode()
def steered_throughout(model, tokenizer, questions, additions, layer, new_tokens):
    """One batch of greedy replies, each with its row of `additions` added at every token."""
    prompts = [chat(tokenizer, question) for question in questions]
    inputs = tokenizer(
        prompts, return_tensors="pt", padding=True, padding_side="left", add_special_tokens=False
    )
    additions = additions[:, None].to(model.device)
    with block(model, layer).register_forward_hook(lambda _module, _inputs, states: states + additions):
        output = model.generate(**inputs.to(model.device), max_new_tokens=new_tokens, do_sample=False)
    return tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
