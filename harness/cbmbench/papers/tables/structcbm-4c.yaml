title: StructCBM with fewer shots
every: {method: structcbm, figure: accuracy}
rows:
  - - {name: AG News, dataset: agnews}
    - {name: FinaQuery, dataset: finaquery}
columns:
  - - {name: "{shots}", options: {shots: 1}}
    - {name: "{shots}", options: {shots: 5}}
    - {name: "{shots}", options: {shots: 10}}
published: |
  0.6624 0.8472 0.8545
  0.5873 0.7360 0.7742
