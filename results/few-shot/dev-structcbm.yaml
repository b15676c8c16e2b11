# StructCBM's tuning, on dev rows. All cells of a data set share one concept library.
methods:
  - method: structcbm
    grid:
      learning_rate: [1.0e-5, 1.0e-4, 3.0e-4]
      alpha: [0.5, 0.75, 1.0]
datasets: [sst2, agnews, dbpedia]
eval_split: dev
test_size: 500
concept_sample: 0
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: dev-structcbm
