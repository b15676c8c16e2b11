# The rows of test.yaml, kept apart because each cell takes up to hours. The learning rate won on dev rows.
methods:
  - {method: structcbm, params: {learning_rate: 1.0e-4}}
datasets: [medabs, ledgar, movie_genre, sst2, agnews, dbpedia]
seeds: [0, 1, 2]
test_size: 500
concept_sample: 0
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: test-structcbm
