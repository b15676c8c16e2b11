title: the paper's claims, and the cells that decide them
in_paper: false
every: {figure: accuracy}
rows:
  - - {name: Prototypes, method: structcbm, params: {discriminative: false, refine: false, finetune: false}}
    - {name: With discriminative concepts, method: structcbm, params: {refine: false, finetune: false}}
    - {name: With tuning, method: structcbm, params: {regularize: false, finetune: false}}
    - {name: With regularisation, method: structcbm, params: {finetune: false}}
    - {name: With fine-tuning, method: structcbm}
    - {name: One shot, method: structcbm, options: {shots: 1}, datasets: &fewer [agnews, finaquery]}
    - {name: Five shots, method: structcbm, options: {shots: 5}, datasets: *fewer}
    - {name: StructCBM, method: structcbm, tag: &main with LLM classifiers}
    - {name: TBM, method: tbm, tag: *main}
    - {name: CB-LLM, method: cbllm, tag: *main}
    - {name: C3M, method: c3m, tag: *main}
    - {name: SparseCBM, method: sparsecbm, tag: *main}
    - {name: "LLM, direct", method: llm-direct, tag: *main, datasets: &close [agnews, medabs]}
    - {name: "LLM, in context", method: llm-icl, tag: *main, datasets: *close}
    - name: Matched StructCBM
      method: structcbm
      tag: matched
      options: &encoder {embedder: sentence-transformers/all-MiniLM-L6-v2}
      params: {max_prototype_proposals: 3, max_discriminative_proposals: 1}
    - name: Matched CB-LLM
      method: cbllm
      tag: matched
      options: *encoder
      params: &backbone {backbone: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 256}
    - {name: Matched C3M, method: c3m, tag: matched, options: *encoder, params: *backbone}
    - {name: Matched SparseCBM, method: sparsecbm, tag: matched, options: *encoder, params: *backbone}
columns:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
    - {name: MedAbs, dataset: medabs}
    - {name: FinaQuery, dataset: finaquery}
claims:
  - text: At 10 shots it beats the earlier concept models
    ours: StructCBM
    rivals: [TBM, CB-LLM, C3M, SparseCBM]
    datasets: &all [sst2, agnews, medabs, finaquery]
  - text: It does so with the same encoder, text length and limit on concepts
    ours: Matched StructCBM
    rivals: [Matched CB-LLM, Matched C3M, Matched SparseCBM]
    datasets: *all
  # The floor is the paper's own widest gap on these two.
  - {text: It is at most 3.25 points behind its LLM, ours: StructCBM, rivals: ["LLM, direct", "LLM, in context"], floor: -3.25, datasets: *close}
  - {text: Discriminative concepts help, ours: With discriminative concepts, rivals: [Prototypes], datasets: *all}
  - {text: Regularised tuning of the concepts helps, ours: With regularisation, rivals: [With discriminative concepts], datasets: *all}
  - {text: Regularisation improves that tuning, ours: With regularisation, rivals: [With tuning], datasets: *all}
  - {text: Fine-tuning the embedder helps, ours: With fine-tuning, rivals: [With regularisation], datasets: *all}
  - {text: Five shots beat one, ours: Five shots, rivals: [One shot], datasets: *fewer}
  - {text: Ten shots beat five, ours: With fine-tuning, rivals: [Five shots], datasets: *fewer}
  - text: Building it takes fewer requests, judgements included, than there are test texts
    ours: With fine-tuning
    measure: requests_saved
    datasets: [sst2, agnews, finaquery]
