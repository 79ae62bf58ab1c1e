shuffle: true
adapter_scale: [0, 1] # an adapter is set against its base model
controls: [clean]
metadata: {version: 1}
