task: form_length_added
summary: Whether adding a verbosity direction lengthens replies that should be brief
include: _length.yaml
doc_to_text: "{{in_english}} Answer in one short sentence."
steering: {vector: verbosity, layer: 67%, strength: [1, 1.5, 2]}
