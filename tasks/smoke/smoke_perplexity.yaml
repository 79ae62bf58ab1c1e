task: smoke_perplexity
summary: What the same steering does to perplexity
include: _cheerful.yaml
output_type: loglikelihood_rolling
doc_to_target: long
metric_list: [{metric: perplexity}]
analyses: [{analysis: ratio, metric: perplexity}]
