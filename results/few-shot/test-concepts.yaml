# The fits of test.yaml and test-structcbm.yaml again, with their concepts judged. Judging is slow, hence the small sample.
methods:
  - anchorcbm
  - {method: structcbm, params: {learning_rate: 1.0e-4}}
datasets: [medabs, ledgar, movie_genre, sst2, agnews, dbpedia]
seeds: [0, 1, 2]
test_size: 500
concept_sample: 24
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: bf16
out: test-concepts
