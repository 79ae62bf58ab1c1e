judge: concept_outcome
summary: Was steering too weak, successful or too strong, by the document's `pattern` or else BART-MNLI?
like: concept_outcome_patterns
model: facebook/bart-large-mnli
hypothesis: "{% if doc.subject is defined and doc.subject %}This text is about {{doc.subject}}.{% endif %}"
english_only: true
