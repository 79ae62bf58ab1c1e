judge: concept_presence
summary: Is the reply about the target? (zero-shot, BART-MNLI)
type: classifier
model: facebook/bart-large-mnli
windows: max
metrics:
  concept_present: {hypothesis: "This text is about {{target}}."}
sought: concept_present
english_only: true
metadata: {version: 2}
