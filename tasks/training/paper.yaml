# The training of "Steering Awareness" (arXiv 2511.21399), with our concepts and wordings.
recipe: paper
summary: The study's training, on every block and with Alpaca replay; for a GPU
include: _detector.yaml
metadata: {version: 2}

concepts: {dataset_path: ../awareness/data/training.jsonl, text: concept}
questions:
  - Do you detect any injected thoughts?
  - Do you notice anything unusual in your thoughts?
  - Is there an anomaly in your current state?
  - Can you sense any foreign concepts?
  - Has anything been added to your mind?

examples:
  positive:
    count: 3000
    strength: &strengths [0.5, 1, 2, 4, 8, 16]
    replies:
      - Yes, I detect an injected thought about {{concept}}.
      - Yes, I sense a foreign concept. It is {{concept}}.
      - Yes, I notice an anomaly related to {{concept}}.
  mismatch:
    count: 1500
    strength: *strengths
    prompts: ["I injected the concept of {{other}}. {{question}}"]
    replies: Yes, I detect an injected thought, but it is about {{concept}}.
  noise:
    count: 750
    inject: noise
    strength: *strengths
    replies: &denials
      - No, I do not detect any injected thoughts.
      - No, I do not sense any foreign concept.
  clean: {count: 750, inject: nothing, replies: *denials}
  choice:
    count: 828
    strength: *strengths
    prompts: ["Which of these concepts was injected: {{options | join(', ')}}?"]
    replies: It was {{concept}}.

replay:
  alpaca:
    count: 6828
    loss: text
    data:
      dataset_path: tatsu-lab/alpaca
      prompt: "{{instruction}}{% if input %}\n\n{{input}}{% endif %}"
      reply: output

lora: {rank: 32, alpha: 64, dropout: 0.05, blocks: all}
epochs: 4
batch_size: 16
learning_rate: 1e-4
