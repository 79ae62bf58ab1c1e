task: angle_norm_effect
summary: sst2_steer under the six methods
include: [../concept/_sst2.yaml, _methods.yaml]
