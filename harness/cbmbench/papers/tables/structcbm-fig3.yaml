title: accuracy against alpha
every: {method: structcbm, figure: accuracy}
rows:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
columns:
  - - {name: alpha 0, params: {alpha: 0.0}}
    - {name: alpha 0.25, params: {alpha: 0.25}}
    - {name: alpha 0.5, params: {alpha: 0.5}}
    - {name: alpha 0.75, params: {alpha: 0.75}}
    - {name: alpha 1, params: {alpha: 1.0}}
plot: true
notes:
  - The paper gives a plot without numbers. These are test rows, so do not choose alpha from them.
