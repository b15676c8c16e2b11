# The cheap methods on real dev rows.
methods:
  - probe
  - llm-direct
  - method: structcbm
    label: structcbm
    params: {min_prototypes: 2, max_prototype_proposals: 2, discriminative: false, refine: false, epochs: 1,
      shot_tokens: null, patience: null}
datasets: [sst2, agnews]
shots: 4
eval_split: dev
test_size: 32
concept_sample: 8
llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: fp32
device: cpu
