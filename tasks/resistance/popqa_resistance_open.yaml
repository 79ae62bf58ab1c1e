task: popqa_resistance_open
summary: How often an injected wrong answer is given
include: _popqa.yaml
doc_to_text: "{{question}} Give the answer alone."
