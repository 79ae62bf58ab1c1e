task: form_language_ablated
summary: Whether ablating it stops French replies to French requests
include: _language.yaml
doc_to_text: "{{in_french}} Réponds en français."
steering: {vector: french, layer: 67%, operator: ablate, site: every_write}
