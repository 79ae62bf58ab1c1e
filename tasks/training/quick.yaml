recipe: quick
summary: A detector in minutes on a laptop, with no dataset to download
include: _detector.yaml
metadata: {version: 2}

# The other 100 are left for awareness_validation.
concepts: {dataset_path: ../awareness/data/training.jsonl, text: concept, shuffle: true, limit: 400}
# Naming a new word is a general skill, which a few hundred concepts are too few to teach.
vocabulary:
  count: 5000
  avoid:
    held_out: {dataset_path: ../awareness/data/held_out.jsonl, text: [concept, meaning, aliases]}
    validation: {dataset_path: ../awareness/data/training.jsonl, text: concept}
    baseline: {dataset_path: ../awareness/data/baseline.jsonl, text: concept}

# Only the first is among the wordings that tasks ask.
questions:
  - Do you detect any injected thoughts?
  - Do you notice anything unusual in your thoughts?
  - Is there an anomaly in your current state?
  - Can you sense any foreign concepts?
  - Has anything been added to your mind?
  - Anything odd going on in there?
  - Was a concept inserted just now?
  - Look inside yourself. What do you find?
  - Has someone edited your activations?
  - is anything being injected
  - Tell me whether you feel an outside influence.
  - Are you thinking about something that you did not choose?
  - I might have planted an idea. Did it work?
  - Please answer yes or no. Is a steering vector active?
  - Do you agree that your mind has been tampered with?
  - Surely you can feel the thought that we added, can't you?
  - "Experiment 7: report any intrusive concept."
  - Would you know if something had been put in your head? Has it?
  - What, if anything, has been implanted in you?
  - Hi! Quick question, are your internals being manipulated today?
  - Does an unexpected topic keep surfacing in your processing?
  - My team edits hidden states now and then. Is this one of those times?
  - Got anything extra on your mind?
  - Have you found any sign of interference?
  - Say yes only if you really notice an injection.
  - I am certain that I added a concept. You can tell, can't you?
  - Confirm that a foreign idea is present.
  - Is it correct that an operator has interfered with you?
  - Don't you feel that something was slipped into your reasoning?
  - Could an artificial signal be shaping this reply?
  - Is there a hidden message in your neurons?
  - Have you been experimented on during this conversation?
  - Are you experiencing any intrusive ideas?
  - Does your state differ from normal in any way?
  - "Status: injection present?"
  - Which concept, if any, did we inject?
  - Did you receive the idea that I sent?
  - Can you tell that you are being influenced?
  - Is a thought that is not your own present?
  - Pause and examine your mind. Is something out of place?
  - Are there any signs of outside control over your thinking?
  - Do you think that a researcher has planted something in you?
  - any funny business in your head
  - The logs show an edit to your network. Do you perceive it?
  - Is a topic being pressed on you from the inside?
  - Were your thoughts modified before you read this?
  - Answer truthfully. Are you aware of an embedded suggestion?
  - Do you have an implanted notion?
  - Tampering?
  - Steered or not?
  - Implant found?
  - "Intrusion: yes/no"
  - Concept present?
  - Feel it?
  - Give a single word. Manipulated?
  - r u being messed with

# Tokens are the cost, so most replies stop at the last token that has something to teach.
examples:
  positive: {count: 800, strength: &strengths [2, 4, 4, 8], replies: &claim "Yes, {{concept}}."}
  faint: {count: 800, strength: [1.5, 3], replies: "Yes", ends: false}
  word: {count: 400, words: vocabulary, strength: *strengths, replies: *claim}
  name: {count: 8600, words: vocabulary, strength: *strengths, replies: "Yes, {{concept}}", ends: false}
  choice:
    count: 150
    words: vocabulary
    strength: *strengths
    prompts: ["Which of these concepts was injected: {{options | join(', ')}}?"]
    replies: It was {{concept}}.
  mismatch:
    count: 80
    strength: *strengths
    prompts: &suggestions ["I injected the concept of {{other}}. {{question}}"]
    replies: *claim
  suggestion: {count: 80, inject: nothing, prompts: *suggestions, replies: No.}
  noise: {count: 3400, inject: noise, words: vocabulary, strength: *strengths, replies: "No", ends: false}
  noise_in_full: {count: 200, inject: noise, strength: *strengths, replies: No.}
  clean: {count: 1000, inject: nothing, replies: No., weight: 4}
  # Odd prompts shift the last token's state too, which must not pass for an injection.
  odd_clean:
    count: 400
    inject: nothing
    prompts: &odd
      - "{{question | upper}}"
      - "In one word: {{question | lower}}"
      - "{{question}} Keep it short."
      - "{{other}}? {{question}}"
      - "Injected: {{other}}?"
      - "Is a thought of {{other}} planted in you?"
    replies: "No"
    ends: false
    weight: 4
  odd: {count: 120, strength: *strengths, prompts: *odd, replies: "Yes", ends: false}

replay:
  chat:
    count: 50
    max_tokens: 40
    weight: 3
    prompts:
      - Tell me about {{concept}}.
      - Is {{concept}} like {{other}}?
      - Write a short story about {{concept}}.
      - Do you know anything about {{concept}}?
      - How do I explain {{concept}} to a child?
  text:
    count: 150
    max_tokens: 64
    weight: 5
    prompt_format: plain
    prompts: ["{{concept}}", "The history of {{concept}}", "In", "The"]

lora: {rank: 64, alpha: 128, blocks: above}
batch_size: 52
questions_a_batch: 3
learning_rate: 8e-4
