# Few proposals and a small encoder, so that a 1.7B model finishes within minutes on two cores.
methods:
  - anchorcbm
  - method: structcbm
    label: structcbm
    params: {min_prototypes: 3, max_prototype_proposals: 2, max_discriminative_proposals: 1, rewrites: 2,
      learning_rate: 1.0e-4}
  - method: ctcbm
    label: ctcbm
    params: {source: c3m, n_concepts: 9, backbone: sentence-transformers/all-MiniLM-L6-v2}
  - probe
datasets: [demo]
shots: 10
concept_sample: 20
embedder: sentence-transformers/all-MiniLM-L6-v2
