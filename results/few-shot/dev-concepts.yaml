# Whether AnchorCBM's concepts keep their meaning, on dev rows.
methods:
  - anchorcbm
  - {method: anchorcbm, params: {anchor: 0}}
  - {method: anchorcbm, params: {epochs: 0}}
  - {method: anchorcbm, params: {keep_meaning: 0}}
  - {method: structcbm, params: {learning_rate: 1.0e-4}}
datasets: [sst2, agnews]
eval_split: dev
test_size: 500
concept_sample: 80
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: dev-concepts
