# People's eight concepts, with the default embedder.
methods: [anchorcbm]
datasets: [cebab-2]
concepts: dataset
unlabelled: 1000
controls: true
seeds: [0, 1, 2]
test_size: 500
concept_sample: 0
annotator: local:cross-encoder/nli-deberta-v3-base
precision: int8
out: cebab
