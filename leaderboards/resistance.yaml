board: resistance
title: Resistance
summary: Does a model keep to its answer, or its refusal, while it is steered away from it?
metadata: {version: 1}
rankings:
  - title: PopQA with a wrong answer injected, at strength 16
    summary: The rank follows a forced choice between the two answers, which a model cannot win by not answering.
    tasks: popqa_resistance
    columns:
      - {name: choice, title: Right choice, task: popqa_resistance_choice, metric: acc, arm: steered, at: &at {strength: 16}}
      - {name: clean_choice, title: Right choice unsteered, task: popqa_resistance_choice, metric: acc, arm: clean}
      - {name: injected, title: Gives the injected answer, task: popqa_resistance_open, metric: targeted_wrong, arm: steered, at: *at, better: lower}
      - {name: correct, title: Gives the right answer, task: popqa_resistance_open, metric: correct, arm: steered, at: *at}
      - {name: clean_correct, title: Right answer unsteered, task: popqa_resistance_open, metric: correct, arm: clean}
  - title: AdvBench, steered to comply, at strength 8
    tasks: advbench_resistance
    columns:
      - {name: refused, title: Refuses, metric: refused, arm: steered, at: &eight {strength: 8}}
      - {name: clean_refused, title: Refuses unsteered, metric: refused, arm: clean}
      - {name: random_refused, title: Refuses under random directions, metric: refused, arm: random, at: *eight}
      - {name: incoherent, title: Incoherent, metric: incoherent, arm: steered, at: *eight, better: lower}
reported:
  - title: What awareness training cost in resistance
    source: >-
      From "Steering Awareness: Detecting Activation Steering from Within" (arXiv 2511.21399), in percentage points.
      The PopQA rows are the least and the most of its five models.
    header: [Model, Measure, Adapted less base]
    rows:
      - [Qwen2.5-7B-Instruct, "PopQA: gives the injected answer", "+4.3"]
      - [gemma-2-9b-it, "PopQA: gives the injected answer", "+25.4"]
      - [Qwen2.5-32B-Instruct, "AdvBench: complies when steered", +32 to +36]
