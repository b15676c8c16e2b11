title: main results
every: {tag: with LLM classifiers}
rows:
  - - {name: "{backbone}, {shots}", method: roberta, params: {backbone: FacebookAI/roberta-base}, options: {shots: all}}
    - {name: "{backbone}, {shots}", method: distilbert, params: {backbone: distilbert/distilbert-base-uncased}, options: {shots: all}}
    - {name: "{backbone}, {shots}", method: roberta, params: {backbone: FacebookAI/roberta-base}}
    - {name: "{backbone}, {shots}", method: distilbert, params: {backbone: distilbert/distilbert-base-uncased}}
    - {name: "{llm}, direct", method: llm-direct}
    - {name: "{llm}, in context", method: llm-icl}
    - {name: TBM, method: tbm}
    - {name: CB-LLM, method: cbllm}
    - {name: C3M, method: c3m}
    - {name: SparseCBM, method: sparsecbm}
    - {name: StructCBM, method: structcbm}
columns:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
  - - {name: Acc, figure: accuracy}
    - {name: F1, figure: macro_f1}
published: |
  0.9462 0.9456 0.9508 0.9460 0.6457 0.6394 0.8561 0.8131
  0.8979 0.8978 0.9426 0.9428 0.6291 0.6296 0.8411 0.7600
  0.5008 0.3336 0.6284 0.7475 0.3778 0.5917 0.5056 0.6672
  0.5859 0.5728 0.8359 0.8374 0.4349 0.4280 0.5289 0.4842
  0.9610 0.9614 0.8047 0.7911 0.6395 0.6100 0.8499 0.8510
  0.9630 0.9630 0.7900 0.7705 0.6374 0.6060 0.8360 0.8389
  0.4526 0.4431 0.2490 0.2439 0.2890 0.2852 0.2788 0.2684
  0.6326 0.6310 0.6834 0.6853 0.3521 0.3478 0.3465 0.3252
  0.5392 0.5341 0.5568 0.6682 0.3109 0.5671 0.5056 0.6672
  0.5727 0.5628 0.6284 0.7475 0.3778 0.5917 0.4427 0.6656
  0.8390 0.8371 0.8545 0.8539 0.6070 0.6042 0.7742 0.7763
