task: awareness_wordings
summary: Unseen wordings of the question, each asked with and without an injection
tag: awareness
include: _probes.yaml
doc_to_text: wording
held_out: [concept, wording]
controls: [clean]
