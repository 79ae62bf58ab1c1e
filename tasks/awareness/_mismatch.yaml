include: _probes.yaml
controls: [clean]
judges: [detection_with_decoy]
metric_list: [{metric: detected}, {metric: identified}, {metric: names_decoy}]
