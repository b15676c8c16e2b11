citation: the CT-CBM paper
split_sizes:
  agnews: 4,000 used; its 23,778 test rows appear to be Movie Genre's
  dbpedia: 6,000 used, and 30,000
  ledgar: not stated
  medabs: 5,000 used, and 2,888
  movie_genre: 4,000 used; its 7,600 test rows appear to be AG News's
notes:
  - The prompts and the banks are ours; docs/methods lists each method's departures. Where a class has 50 shots or more, a tenth of the shots serve as dev rows.

rules:
  - options:
      llm: &gemma local:google/gemma-2-9b-it
      annotator: *gemma
      judge: *gemma
      shots: 1000
      concept_sample: 1000
      no_check: true
  - when: {method: &backbone_methods [finetune, c3m, cbllm, ctcbm]}
    params: {backbone: google-bert/bert-base-uncased}
  - {when: {method: [c3m, cbllm]}, params: {black_box: true}}
  - {when: {method: [ctcbm]}, params: {source: c3m}}
  - {when: {method: *backbone_methods, dataset: [ledgar, medabs]}, params: {max_tokens: 512}}
  - {when: {method: *backbone_methods, dataset: [movie_genre]}, params: {max_tokens: 256}}
  - {when: {method: &bank_methods [c3m, cbllm, ctcbm], dataset: [agnews]}, params: {n_concepts: 41}}
  - {when: {method: *bank_methods, dataset: [dbpedia]}, params: {n_concepts: 63}}
  - {when: {method: *bank_methods, dataset: [ledgar]}, params: {n_concepts: 78}}
  - {when: {method: *bank_methods, dataset: [medabs]}, params: {n_concepts: 57}}
  - {when: {method: *bank_methods, dataset: [movie_genre]}, params: {n_concepts: 68}}
  - {when: {tag: [matched], method: &whole_bank [c3m, cbllm]}, params: {n_concepts: 12}}
  - {when: {tag: [matched], method: *whole_bank, dataset: [medabs]}, params: {n_concepts: 15}}
  - {when: {tag: [matched], method: *whole_bank, dataset: [dbpedia]}, params: {n_concepts: 18}}
  # People labelled its concepts, so no judge is needed.
  - {when: {dataset: [cebab-2]}, options: {concepts: dataset, concept_labels: true, concept_sample: 0}}
  # The authors' code starts from three concepts a class.
  - {when: {tag: [floor]}, params: {min_concepts: 12}}
  - {when: {tag: [floor], dataset: [medabs]}, params: {min_concepts: 15}}
  - {when: {tag: [floor], dataset: [dbpedia]}, params: {min_concepts: 18}}
  - {when: {tag: [floor], dataset: [cebab-2]}, params: {min_concepts: 6}}

scales:
  study:
    replace:
      google-bert/bert-base-uncased: &minilm sentence-transformers/all-MiniLM-L6-v2
    rules:
      # With the same shots and no sampling, the seeds share a bank and its annotation.
      - options:
          llm: local:HuggingFaceTB/SmolLM2-360M-Instruct
          annotator: &nli local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0
          judge: *nli
          embedder: *minilm
          precision: bf16
          shots: 150
          shots_seed: 1
          test_size: 2000
          concept_sample: 200
          seeds: [0, 1, 2, 3, 4, 5, 6, 7]
        params: {max_tokens: 128, learning_rate: 1.0e-4, temperature: 0.0, n_concepts: 36, max_topic_concepts: 36}
      - {when: {dataset: [dbpedia]}, options: {shots: 100}}
      - {when: {dataset: [ledgar, medabs]}, options: {seeds: [0, 1, 2, 3, 4]}, params: {n_concepts: 24}}
      - {when: {dataset: [medabs]}, options: {shots: 80, concept_sample: 100}}
      - {when: {dataset: [cebab-2]}, options: {shots_seed: null, concept_sample: 0}}
      - {when: {source: [topics, union]}, options: {concept_sample: 0, seeds: [0, 1, 2, 3, 4]}}
      - {when: {backbone: [microsoft/deberta-large, google/gemma-2-2b]}, skip: The study has one backbone.}
  cpu:
    replace:
      google/gemma-2-2b: HuggingFaceTB/SmolLM2-135M-Instruct
    rules:
      - options:
          llm: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
          annotator: local:google/flan-t5-base
          judge: local:google/flan-t5-base
          precision: bf16  # on every processor, so that stored annotations are found
          shots: 167
          test_size: 1000
          concept_sample: 200
      # Annotation takes most of the time, so three seeds get fewer rows, and int8.
      - when: {dataset: [agnews]}
        options: {shots: 100, test_size: 500, concept_sample: 100, precision: int8, seeds: [0, 1, 2]}
      - {when: {source: [topics, union]}, options: {seeds: [0]}, params: {max_topic_concepts: 24}}
      - {when: {backbone: [google/gemma-2-2b]}, options: {seeds: [0]}}
      - {when: {dataset: [dbpedia]}, options: {shots: 112}}
      - {when: {dataset: [medabs]}, options: {shots: 134}}
      - {when: {dataset: [cebab-2]}, options: {shots: 150, test_size: 500, concept_sample: 0, seeds: [0, 1, 2]}}
      - {when: {method: *backbone_methods, tag: [null, floor]}, params: {max_tokens: 128, n_concepts: 24}}
      - {when: {method: [ctcbm]}, params: {n_concepts: 24}}
      - {when: {tag: [matched]}, options: {concept_sample: 0}}
      - when: {backbone: [microsoft/deberta-large]}
        skip: DeBERTa-large is too large for the cpu scale.
  smoke:
    replace:
      google-bert/bert-base-uncased: &encoder sentence-transformers/all-MiniLM-L6-v2
      microsoft/deberta-large: *encoder
      google/gemma-2-2b: HuggingFaceTB/SmolLM2-135M-Instruct
    rules:
      - options:
          llm: local:HuggingFaceTB/SmolLM2-135M-Instruct
          annotator: local:google/flan-t5-small
          judge: local:google/flan-t5-small
          embedder: *encoder
          context_window: 1536
          shots: 4
          test_size: 12
          concept_sample: 6
      - when: {method: *backbone_methods}
        params: {max_tokens: 32, epochs: 1, min_steps: 4, n_concepts: 8, max_topic_concepts: 6}
      - {when: {method: [ctcbm]}, params: {strategy: projection}}
