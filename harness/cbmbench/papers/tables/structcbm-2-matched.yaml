title: main results, with one encoder, text length and limit on concepts
in_paper: false
every:
  tag: matched
  options: {embedder: &encoder sentence-transformers/all-MiniLM-L6-v2}
  params: {backbone: *encoder, max_tokens: 256}
rows:
  - - {name: Class names, method: class-names}
    - {name: Probe, method: probe}
    - {name: Fine-tuned, method: finetune}
    - {name: SetFit, method: setfit}
    - {name: CB-LLM, method: cbllm}
    - {name: C3M, method: c3m}
    - {name: SparseCBM, method: sparsecbm}
    - {name: StructCBM, method: structcbm, params: {max_prototype_proposals: 3, max_discriminative_proposals: 1}}
columns:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
  - - {name: Acc, figure: accuracy}
    - {name: "#c", figure: n_concepts}
notes:
  - This table is not in the paper. Every method has all-MiniLM-L6-v2, and reads at most 256 tokens. TBM has no encoder, and is left out.
  - >-
    Every concept method asks for six concepts a class and one for each ordered pair of classes. StructCBM
    rejects some, and its tuning can add a few.
