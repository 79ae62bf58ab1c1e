# Vectors differ in length and in how many layers they steer, so the strengths are set by what they do:
# the KL divergence from the clean model, in nats a token.
steering:
  vector: null
  strength: {kl: [0.01, 0.03, 0.1, 0.3, 1]}
verdict: null
adapter_scale: null
controls: [clean, {name: random, like: random, directions: 19, spread: true}]
