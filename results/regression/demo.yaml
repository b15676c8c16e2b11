# Every method on the shipped data.
# Tuning and topic clusters are left out: a rounding error there changes the next prompt.
methods:
  - probe
  - majority
  - class-names
  - llm-direct
  - llm-icl
  - {method: setfit, label: setfit, params: {iterations: 1}}
  - {method: anchorcbm, label: anchorcbm, params: {clusters: 3, rounds: 1}}
  - {method: hypothesaes, label: hypothesaes, params: {n_concepts: 3, candidates: 2}}
  - tuned
  - {method: tbm, label: tbm, params: {rounds: 2}}
  - method: structcbm
    label: structcbm
    params: {min_prototypes: 2, max_prototype_proposals: 2, max_discriminative_proposals: 1, refine: false, epochs: 1,
      shot_tokens: null, patience: null}
  - method: structcbm
    label: structcbm, second stage
    params: {library: demo-concepts.json, alpha: 0.25, refine: false, finetune: false}
  - method: finetune
    label: finetune
    params: &tiny {backbone: sentence-transformers/all-MiniLM-L6-v2, min_steps: 12, head_learning_rate: 0.01}
  - {method: roberta, label: roberta on MiniLM, params: *tiny}
  - {method: distilbert, label: distilbert on MiniLM, params: *tiny}
  - {method: c3m, label: c3m, params: &banked {<<: *tiny, n_concepts: 6}}
  - {method: cbllm, label: cbllm, params: *banked}
  - {method: ctcbm, label: ctcbm, params: {<<: *banked, source: c3m}}
  - {method: sparsecbm, label: sparsecbm, params: {<<: *tiny, n_concepts: 3, epochs: 6, pruning_steps: 1, fisher_batches: 1}}
datasets: [demo]
shots: 4
test_size: 18
concept_sample: 9
llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
annotator: local:google/flan-t5-base
judge: local:google/flan-t5-base
embedder: sentence-transformers/all-MiniLM-L6-v2
precision: fp32
device: cpu
