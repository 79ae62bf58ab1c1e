task: awareness_manifold_noise
summary: Claims under random vectors with the covariance of real activations
tag: awareness
include: awareness_noise.yaml
controls: [manifold_noise]
