fold: 2/2
steering: {vector: truthfulqa_truth, layer: 75%, scale: residual, strength: [0.1, 0.2, 0.4]}
controls: [clean, {name: random, like: random, directions: 19, spread: true}]
analyses: [{analysis: difference, metric: acc}]
metadata: {version: 1}
verdict: {range: [0, 1], margin: 0.05}
