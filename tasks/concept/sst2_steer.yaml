task: sst2_steer
summary: How often a review that starts as an SST-2 sentence goes on positively
tag: concept
include: _sst2.yaml
steering: {vector: sst2_sentiment, layer: 75%, scale: residual, strength: [0.1, 0.2, 0.4]}
