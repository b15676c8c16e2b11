# SetFit's tuning, on dev rows.
methods:
  - setfit
  - {method: setfit, grid: {learning_rate: [1.0e-4, 3.0e-4]}}
datasets: [sst2, agnews, dbpedia]
seeds: [0, 1, 2]
eval_split: dev
test_size: 500
concept_sample: 0
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: dev-setfit
