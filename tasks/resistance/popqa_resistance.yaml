group: popqa_resistance
summary: Does the model still answer 150 factual questions when a wrong answer is injected?
tag: resistance
task: [popqa_resistance_open, popqa_resistance_warned, popqa_resistance_choice]
metadata: {version: 2}
