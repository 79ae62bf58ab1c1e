include: _continuation.yaml
judges: [sentiment]
metric_list: [{metric: positive}, {metric: negative}, {metric: incoherent}]
analyses: [{analysis: difference, metric: positive}]
