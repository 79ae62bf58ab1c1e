# Decoding follows "A Geometric Account of Activation Steering through Angle–Norm Decomposition"
# (arXiv 2606.06735). docs/concepts.md lists what is ours.
shuffle: true
limit: 100
generation_kwargs: {max_gen_toks: 128, until: [], do_sample: true, temperature: 0.7, top_p: 0.95}
controls: [clean, {name: random, like: random, directions: 19, spread: true}]
metadata: {version: 2}
