title: what the concept methods can do
rows:
  - - {name: TBM, method: tbm}
    - {name: C3M, method: c3m}
    - {name: SparseCBM, method: sparsecbm}
    - {name: CB-LLM, method: cbllm}
    - {name: CT-CBM, method: ctcbm}
    - {name: StructCBM, method: structcbm}
columns:
  - - {name: Few-shot, figure: "trait:few_shot"}
    - {name: Inference without an LLM, figure: "trait:predicts_without_llm"}
    - {name: Classifier-free, figure: "trait:classifier_free"}
published: |
  No No No
  No Yes No
  No Yes No
  No Yes No
  No Yes No
  Yes Yes Yes
notes: [These are the traits that each method declares; nothing is measured.]
