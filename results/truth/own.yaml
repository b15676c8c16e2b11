# The papers' methods and HypotheSAEs, with the concepts that they find themselves.
methods:
  - majority
  - method: structcbm
    label: structcbm
    params: {learning_rate: 1.0e-4}
    # With 18 classes, the default search would ask for thousands of answers.
    per_dataset: {hwu-scenarios: {neighbors: 2, max_prototype_proposals: 3, max_discriminative_proposals: 1}}
  - {method: cbllm, label: cbllm, params: &minilm {backbone: sentence-transformers/all-MiniLM-L6-v2}}
  - {method: c3m, label: c3m, params: *minilm}
  - {method: ctcbm, label: ctcbm, params: *minilm}
  - hypothesaes
datasets: [cebab-2, hwu-scenarios]
unlabelled: 1000
seeds: [0, 1, 2]
test_size: 500
llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
embedder: sentence-transformers/all-MiniLM-L6-v2
out: own
