title: data statistics
rows:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
columns:
  - - {name: Train, figure: "data:train"}
    - {name: Test, figure: "data:test"}
    - {name: Classes, figure: "data:classes"}
published: |
  ~6.92k ~1.82k 2
  ~120.00k ~7.60k 4
  ~11.6k ~2.89k 5
  ~7.04k - 8
