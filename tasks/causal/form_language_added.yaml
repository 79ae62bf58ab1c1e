task: form_language_added
summary: Whether adding a French direction turns replies to English requests into French
include: _language.yaml
doc_to_text: in_english
steering: {vector: french, layer: 67%, strength: [0.5, 1, 1.5]}
