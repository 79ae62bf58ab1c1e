judge: concept_outcome_patterns
summary: Was steering too weak, successful or too strong, by the document's `pattern`?
type: outcome
pattern: "{{doc.pattern}}"
min_count: "{{doc.min_count | default(1, true)}}"
sought: success
english_only: true
metadata: {version: 2}
