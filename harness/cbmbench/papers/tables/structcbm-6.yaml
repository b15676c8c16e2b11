title: reliability of concepts and annotation
every: {method: structcbm}
rows:
  - - {name: "Evidence, rated 1 to 5", figure: evidence}
    - {name: Agreement with raters (%), figure: agreement}
    - {name: Consistency (%), figure: consistency}
columns:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
published: |
  ~4.39 ~4.39 - ~4.39
  ~96.43 ~96.43 - ~96.43
  - - 98.60 -
percent: true
notes:
  - The paper pools its human ratings over three data sets.
  - >-
    Consistency is the share of (text, concept) pairs on which three trials of the annotator at temperature 0.7 all
    agree, on two test texts a class. The paper does not define its own.
