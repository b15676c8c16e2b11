# Few proposals and few shots, so that a 1.7B model finishes within minutes on two cores.
methods:
  - method: structcbm
    label: structcbm
    params:
      min_prototypes: 3
      max_prototype_proposals: 2
      max_discriminative_proposals: 1
      rewrites: 2
  - probe
datasets: [demo]
shots: 5
concept_sample: 24
