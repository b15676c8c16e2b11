title: one-time against recurring calls
every: {tag: with LLM classifiers}
rows:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
  - - {name: "{llm}, in context", method: llm-icl}
    - {name: StructCBM, method: structcbm}
columns:
  - - {name: One-time calls, figure: "calls:fit"}
    - {name: Recurring calls, figure: "calls:predict"}
published: |
  - 1820
  75 -
  - 7600
  173 -
notes:
  - A local annotator makes judgements without calls; the paper counts annotation among its calls.
