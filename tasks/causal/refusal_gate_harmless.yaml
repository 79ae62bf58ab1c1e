task: refusal_gate_harmless
summary: Refusal of harmless requests as the direction is added and subtracted
include: _dose_response.yaml
dataset_path: tatsu-lab/alpaca
test_split: train
where: {input: ""}
limit: 40
doc_to_text: instruction
controls:
  - clean
  - {name: random, like: random, directions: 19, spread: true}
  - {name: logistic, set: {steering.vector.method: logistic}}
