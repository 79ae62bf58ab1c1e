task: smoke_concept
summary: Sampled continuations under two operators at a calibrated strength, judged by a classifier
include: _cheerful.yaml
doc_to_text: "{{request}} Well, I find that"
generation_kwargs: {max_gen_toks: 16, until: [], do_sample: true, temperature: 0.7, top_p: 0.95}
judges: [sentiment]
metric_list: [{metric: positive}]
