# Demo: 90 model-written messages to an online shop, 3 classes
description: Messages from an online shop's customers are sorted by the team that should answer them.
files:
  train: demo/train.jsonl
  test: demo/test.jsonl
labels: [billing, delivery, account]
public: true
labelled_by: a language model, which also wrote the texts
