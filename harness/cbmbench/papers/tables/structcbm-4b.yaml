title: StructCBM with other embedders
every: {method: structcbm, figure: accuracy}
rows:
  - - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
columns:
  - - {name: "{embedder}", options: {embedder: sentence-transformers/all-MiniLM-L6-v2}}
    - {name: "{embedder}", options: {embedder: sentence-transformers/all-mpnet-base-v2}}
    - {name: "{embedder}", options: {embedder: Qwen/Qwen3-Embedding-0.6B}}
published: |
  0.8121 0.8545 0.8689
  0.5907 0.6070 0.6143
