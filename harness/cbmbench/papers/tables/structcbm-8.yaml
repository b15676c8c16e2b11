title: calls to build the concepts
every: {method: structcbm}
rows:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: FinaQuery, dataset: finaquery}
columns:
  - - {name: Classes, figure: "data:classes"}
    - {name: Pairs, figure: "data:pairs"}
    - {name: Calls, figure: "calls:fit"}
    - {name: Judgements, figure: "judgements:fit"}
published: |
  2 2 75 -
  4 12 173 -
  8 56 1072 -
notes:
  - A local annotator makes judgements without calls; the paper counts annotation among its calls.
