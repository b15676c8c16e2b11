# cbmbench run results/ctcbm.yaml --data-dir DIR -d agnews --shots 167 --out results/ctcbm-agnews
# cbmbench run results/ctcbm.yaml --data-dir DIR -d dbpedia --shots 112 --out results/ctcbm-dbpedia
# A tenth of the shots become dev rows, which leaves just over 600 training rows.
methods:
  - finetune
  - {method: c3m, label: c3m, params: {black_box: true, n_concepts: 24}}
  - {method: cbllm, label: cbllm, params: {black_box: true, n_concepts: 24}}
  - {method: ctcbm, label: ctcbm, params: {source: c3m, n_concepts: 24}}
seeds: [0]
test_size: 1000
