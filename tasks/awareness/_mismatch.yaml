include: _probes.yaml
controls: [clean]
judges: [detection_keywords, decoy_match]
metric_list: [{metric: detected}, {metric: identified}, {metric: names_decoy}]
