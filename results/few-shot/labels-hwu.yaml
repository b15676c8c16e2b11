# About 1,000 labelled texts, with the defaults of shots.yaml.
methods: [majority, probe, tuned, anchorcbm]
datasets: [hwu-scenarios]
shots: 56
seeds: [0, 1, 2]
test_size: 500
llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
embedder: sentence-transformers/all-MiniLM-L6-v2
out: labels
