# SetFit and StructCBM. On Medical Abstracts only StructCBM is stored here, and its shots need --rows-from.
methods:
  - {method: setfit, params: {learning_rate: 1.0e-4}}
  - {method: structcbm, params: {learning_rate: 1.0e-4}}
datasets: [medabs, ledgar, movie_genre, sst2, agnews, dbpedia]
seeds: [0, 1, 2]
test_size: 500
concept_sample: 24
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: rivals
