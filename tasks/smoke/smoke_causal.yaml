task: smoke_causal
summary: A French direction against random ones, with a verdict
include: ../causal/form_language_added.yaml
limit: 10
generation_kwargs: {max_gen_toks: 16, until: []}
steering: {vector: french, layer: 67%, strength: 1}
controls: [clean, {name: random, like: random, directions: 5, spread: true}]
