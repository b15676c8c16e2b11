# Whether AnchorCBM scales to many classes, with the same fixed settings, on all test rows.
methods: [probe, anchorcbm]
datasets: [ledgar-100]
concept_sample: 0
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: ledgar-100
