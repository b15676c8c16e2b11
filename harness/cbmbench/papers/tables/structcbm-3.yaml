title: ablation
every: {figure: accuracy}
rows:
  - - {name: Prototypes, method: structcbm, params: {discriminative: false, refine: false, finetune: false}}
    - {name: With discriminative concepts, method: structcbm, params: {refine: false, finetune: false}}
    - {name: With tuning, method: structcbm, params: {regularize: false, finetune: false}}
    - {name: With regularisation, method: structcbm, params: {finetune: false}}
    - {name: With fine-tuning, method: structcbm}
columns:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
published: |
  0.7507 0.7224 0.5530 0.6051
  0.8029 0.7930 0.5547 0.6491
  0.7677 0.8141 0.5900 0.6900
  0.8127 0.8235 0.6004 0.7177
  0.8390 0.8545 0.6070 0.7742
