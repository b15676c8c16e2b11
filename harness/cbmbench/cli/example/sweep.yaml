methods:
  - {method: mine.py:Blend, grid: {name_weight: [0.0, 0.2, 0.4, 0.6, 0.8]}}
  - probe
datasets: [tickets.xlsx]
text_column: message
label_column: team
shots: 2
seeds: [0, 1, 2]
eval_split: dev
embedder: all-MiniLM-L6-v2
out: runs/sweep
