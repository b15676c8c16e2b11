# Every default was fixed on dev rows, before these were scored.
methods: [probe, anchorcbm]
datasets: [sst2, agnews, dbpedia, ledgar, medabs, movie_genre, trec, hwu64, financial_phrasebank]
unlabelled: 1000
seeds: [0, 1, 2]
test_size: 500
concept_sample: 1 # the least with which the concepts are checked
annotator: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: int8
out: test
