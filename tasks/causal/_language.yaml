include: _form.yaml
doc_to_target: "{{'French'}}"
generation_kwargs: {max_gen_toks: 40, until: []}
judges: [language]
verdict: {metric: in_language}
