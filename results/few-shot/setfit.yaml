# SetFit on the data sets and shots that rivals.yaml lacks.
methods:
  - {method: setfit, params: {learning_rate: 1.0e-4}}
datasets: [medabs, trec, hwu64, financial_phrasebank]
seeds: [0, 1, 2]
test_size: 500
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: fp32
out: setfit
