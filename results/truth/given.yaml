# Every method that takes a concept list, with the data sets' own concepts and both controls.
# People's labels are the reference here, so the judge scores few texts.
methods:
  - majority
  - class-names
  - probe
  - structcbm
  - tbm
  - {method: cbllm, label: cbllm, params: &minilm {backbone: sentence-transformers/all-MiniLM-L6-v2}}
  - {method: c3m, label: c3m, params: *minilm}
  - {method: ctcbm, label: ctcbm, params: *minilm}
  - {method: sparsecbm, label: sparsecbm, params: *minilm}
datasets: [cebab-2, goemotions]
concepts: dataset
controls: true
seeds: [0, 1, 2]
test_size: 300
concept_sample: 30
judge: local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0
annotator: local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: fp32
out: given
