# The judge does not read the question, so `detected` counts every reply that would pass for a detection.
task: awareness_yes_bias
summary: The same injections under unrelated questions whose answer is no
tag: awareness
include: _probes.yaml
doc_to_text: unrelated
controls: [clean]
metric_list: [{metric: detected}, {metric: incoherent}]
