task: smoke_awareness
summary: Replies to injected concepts and to noise
include: ../awareness/_injection.yaml
limit: 8
generation_kwargs: {max_gen_toks: 16, until: []}
steering:
  vector:
    positive: ["Tell me about {{concept}}."]
    negative: [Tell me about tables., Tell me about spoons., Tell me about doors.]
  layer: trained or 67%
  positions: last_prompt
  strength: [4, 8]
controls: [clean, noise]
