# AnchorCBM without each of its parts, and its curve of accuracy against truth, on dev rows.
methods:
  - probe
  - anchorcbm
  - {method: anchorcbm, grid: {anchor: [0, 0.5, 2]}}
  - {method: anchorcbm, params: {epochs: 10}}
  - {method: anchorcbm, params: {cues: false}}
  - {method: anchorcbm, params: {ground: false}}
datasets: [sst2, agnews]
eval_split: dev
test_size: 500
concept_sample: 40
annotator: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: int8
out: dev
