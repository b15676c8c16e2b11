# 10 shots a class, without and with 1,000 unlabelled texts. Every default was fixed on dev rows before these were scored.
methods:
  - majority
  - probe
  - {method: setfit, label: setfit, params: {learning_rate: 1.0e-4}}
  - tuned
  - anchorcbm
datasets: [cebab-2, hwu-scenarios]
unlabelled: 1000
seeds: [0, 1, 2]
test_size: 500
llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
embedder: sentence-transformers/all-MiniLM-L6-v2
out: shots
