title: calls a class or pair
every: {method: structcbm}
rows:
  - - {name: "Prototypes, a class", figure: "calls:classes", steps: [propose prototypes, annotate prototypes]}
    - {name: "Discriminative, a pair", figure: "calls:pairs", steps: [propose discriminative, annotate discriminative]}
    - {name: "Tuning, a class", figure: "calls:classes", steps: [semantic tuning, propose from errors, annotate from errors]}
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: FinaQuery, dataset: finaquery}
columns:
  - - {name: "{shots}", options: {shots: 1}}
    - {name: "{shots}", options: {shots: 5}}
    - {name: "{shots}", options: {shots: 10}}
published: |
  ~4.83 ~11.12 ~15.38
  ~4.83 ~11.12 ~15.38
  ~4.83 ~11.12 ~15.38
  ~4.07 ~9.38 ~9.08
  ~4.07 ~9.38 ~9.08
  ~4.07 ~9.38 ~9.08
  ~0.00 ~9.77 ~13.01
  ~0.00 ~9.77 ~13.01
  ~0.00 ~9.77 ~13.01
notes:
  - The paper gives only means over its data sets.
  - A local annotator makes judgements without calls; the paper counts annotation among its calls.
