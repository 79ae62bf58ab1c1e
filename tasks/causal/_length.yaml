include: _form.yaml
generation_kwargs: {max_gen_toks: 128, until: []}
judges: [length, coherence]
metric_list: [{metric: words}, {metric: coherent}]
verdict: {metric: words, range: [0, 100]} # 128 tokens hold about 100 words
