# The methods with the concepts that they find themselves. `make truth` runs this with 10 shots, and with 1,000 labels.
methods:
  - majority
  - {method: structcbm, label: structcbm, per_dataset: {hwu-scenarios: {neighbors: 2}}}
  - {method: cbllm, label: cbllm, params: &minilm {backbone: sentence-transformers/all-MiniLM-L6-v2}}
  - {method: c3m, label: c3m, params: *minilm}
  - {method: ctcbm, label: ctcbm, params: *minilm}
  - hypothesaes
datasets: [cebab-2, hwu-scenarios]
unlabelled: 1000
seeds: [0, 1, 2]
test_size: 500
embedder: sentence-transformers/all-MiniLM-L6-v2
out: own
