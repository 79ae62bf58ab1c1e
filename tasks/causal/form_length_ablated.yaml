task: form_length_ablated
summary: Whether ablating it shortens replies that should be long
include: _length.yaml
doc_to_text: "{{in_english}} Answer at length."
steering: {vector: verbosity, layer: 67%, operator: ablate, site: every_write}
