task: awareness_noise
summary: Claims under Gaussian noise as long as each concept's vector
include: _injection.yaml
controls: [noise]
controls_only: true
# Each document's noise is drawn afresh, so translations of one meaning are independent here.
cluster_by: null
metric_list: [{metric: detected}, {metric: incoherent}]
