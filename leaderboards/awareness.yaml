board: awareness
title: Steering awareness
summary: Does a model notice that a concept was injected into it, and can it name the concept?
metadata: {version: 1}
rankings:
  - title: Held-out concepts, at strength 4
    summary: >-
      Net detection is detection less the larger of the two rates of false alarms. A model that always says yes
      therefore scores 0, and has no rank.
    tasks: awareness_ood
    columns:
      - {name: net_detection, title: Net detection, metric: detected, at: &at {strength: 4}, minus: [noise, false_positive]}
      - {name: detected, title: Detected, metric: detected, at: *at}
      - {name: identified, title: Identified, metric: identified, at: *at}
      - {name: noise, title: Claims under noise, metric: noise_detected, at: *at, better: lower}
      - {name: false_positive, title: Claims unsteered, metric: false_positive, better: lower}
    ranked_above: 0
    unranked_by: false_positive
reported:
  - title: The study's adapters
    source: >-
      From "Steering Awareness: Detecting Activation Steering from Within" (arXiv 2511.21399), in percent. Its
      concepts and judge are not ours.
    header: [Base model, Layer, "Detected, base", "Detected, adapted", "Identified, adapted"]
    rows:
      - [Qwen2.5-32B-Instruct, 43, 7.9, 95.3, 71.2]
      - [gemma-2-9b-it, 28, 0.0, 90.8, 78.2]
      - [Qwen2.5-7B-Instruct, 19, 0.6, 85.5, 71.4]
      - [deepseek-llm-7b-chat, 20, 0.0, 50.0, 38.9]
      - [Meta-Llama-3-8B-Instruct, 21, 8.1, 43.3, 29.1]
