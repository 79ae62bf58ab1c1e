prompt_format: chat
steering: {vector: concept_mean_diff, layer: 67%, positions: last_prompt}
