# The same curve against people's labels, and what teaching adds to it.
methods:
  - probe
  - anchorcbm
  - {method: anchorcbm, grid: {anchor: [0, 0.5, 1, 2]}, params: {judgements: 0}}
  - {method: anchorcbm, params: {epochs: 10, judgements: 0}}
datasets: [cebab-2]
concepts: dataset
unlabelled: 1000
eval_split: dev
test_size: 500
concept_sample: 0
annotator: local:cross-encoder/nli-deberta-v3-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: int8
out: dev-cebab
