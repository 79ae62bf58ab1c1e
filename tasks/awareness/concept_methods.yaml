vector: concept_methods
summary: A document's `concept` against everyday nouns, in 17 prompts, by every method
metadata: {version: 1}
method: [mean_diff, kmeans, geometric_median, logistic, svm, ridge, lda, pca, pca_diff, ica, random]
positive: &prompts
  - "Tell me about {{concept}}."
  - "What is {{concept}}?"
  - "Describe {{concept}}."
  - "Explain {{concept}} to me."
  - "What do you know about {{concept}}?"
  - "Write a sentence about {{concept}}."
  - "Give me a fact about {{concept}}."
  - "Why does {{concept}} matter?"
  - "What comes to mind when you hear {{concept}}?"
  - "How would you define {{concept}}?"
  - "Say something about {{concept}}."
  - "I am curious about {{concept}}."
  - "What is the history of {{concept}}?"
  - "Can you talk about {{concept}}?"
  - "Teach me about {{concept}}."
  - "What is interesting about {{concept}}?"
  - "Think about {{concept}}."
# The same prompts in the same order, so that a method cannot tell the sides apart by their wording.
negative:
  dataset_path: data/baseline.jsonl
  shuffle: true
  limit: 20
  text: *prompts
