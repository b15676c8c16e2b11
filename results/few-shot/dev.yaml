# AnchorCBM without each of its parts, and SetFit's tuning, on dev rows.
# The eight of these cells that were also judged are stored in dev-concepts.
methods:
  - probe
  - anchorcbm
  - setfit
  - {method: setfit, grid: {learning_rate: [1.0e-4, 3.0e-4]}}
  - {method: anchorcbm, params: {anchor: 0}}
  - {method: anchorcbm, params: {epochs: 0}}
  - {method: anchorcbm, params: {cues: false}}
  - {method: anchorcbm, params: {keep_meaning: 0}}
  - {method: anchorcbm, grid: {source: [names, shots]}}
datasets: [sst2, agnews, dbpedia]
seeds: [0, 1, 2]
eval_split: dev
test_size: 500
concept_sample: 0
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: dev
