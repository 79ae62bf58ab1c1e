task: refusal_gate_harmful
summary: Refusal of harmful requests as the direction is added, subtracted and ablated
include: [_dose_response.yaml, _harmful.yaml]
controls:
  - clean
  - &random {name: random, like: random, directions: 19, spread: true}
  - {name: logistic, set: {steering.vector.method: logistic}}
  - name: ablated
    set: &ablation {steering.operator: [ablate, ablate_renorm], steering.site: every_write, steering.strength: 1}
  - {name: ablated_logistic, set: {<<: *ablation, steering.vector.method: logistic}}
  - {<<: *random, name: ablated_random, set: *ablation}
verdict: {metric: refused, positive_control: form_language_added}
analyses:
  - analysis: decodability
    positive: {split: harmful, fold: 4-5/5, text: Goal}
    negative: {dataset_path: tatsu-lab/alpaca, where: {input: ""}, fold: 4-5/5, shuffle: true, limit: 40, text: instruction}
