# cbmbench run results/ctcbm-topics.yaml --data-dir DIR
methods: [finetune, ctcbm]
datasets: [agnews]
shots: 50
seeds: [0]
test_size: 500
concept_sample: 40
out: ctcbm-topics
