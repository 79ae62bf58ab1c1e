judge: sentiment
summary: Is an English reply positive or negative? (DistilBERT, tuned on SST-2)
type: classifier
model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
metrics:
  positive: {label: POSITIVE}
  negative: {label: POSITIVE, absent: true}
english_only: true
metadata: {version: 2}
