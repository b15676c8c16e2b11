# cbmbench run results/baselines.yaml --data-dir DIR
methods:
  - probe
  - setfit
  - llm-direct
  - llm-icl
  - {method: tbm, params: {rounds: 4}}
  - {method: sparsecbm, params: {n_concepts: 4, backbone: sentence-transformers/all-MiniLM-L6-v2}}
datasets: [sst2, agnews]
shots: 10
seeds: [0]
test_size: 100
out: baselines
