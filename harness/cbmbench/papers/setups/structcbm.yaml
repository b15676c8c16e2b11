citation: the StructCBM paper
retired: {"deepseek:deepseek-chat": 2026-07-24, "openai:gpt-4o": 2027-01-14}
split_sizes:
  sst2: 6,920 and 1,821
  agnews: 120,000 and 7,600
  medabs: 11,550 and 2,888
  finaquery: 7,040 in all, a quarter as test
notes:
  - The prompts, the shots and the baselines' settings are ours; docs/methods lists each method's departures.
  - The paper selects alpha from five values, and states it only for its ablation. Here it is 0.75 unless a column says otherwise.

rules:
  - options:
      llm: deepseek:deepseek-chat
      embedder: sentence-transformers/all-mpnet-base-v2
      context_window: 8792
      shots: 10
      concept_sample: 0
  - when: {method: [structcbm]}
    params: {tuning_mode: performance}
  - when: {method: [structcbm], dataset: [medabs]}
    params: {batch_size: 4}
  # Not the paper's: six concepts a class, and one for each ordered pair of classes.
  - {when: {tag: [matched], dataset: [sst2]}, params: &few {n_concepts: 14}}
  - {when: {tag: [matched], dataset: [agnews]}, params: &more {n_concepts: 36}}
  - {when: {tag: [matched], dataset: [medabs]}, params: &many {n_concepts: 50}}
  - {when: {tag: [matched], dataset: [finaquery]}, params: {n_concepts: 104}}

scales:
  paper:
    rules:
      - when: {method: &backbone_methods [roberta, distilbert, c3m, cbllm, sparsecbm], dataset: [medabs], tag: [null, with LLM classifiers]}
        params: {max_tokens: 512}
  study:
    replace:
      deepseek:deepseek-chat: local:HuggingFaceTB/SmolLM2-360M-Instruct
      sentence-transformers/all-mpnet-base-v2: &minilm sentence-transformers/all-MiniLM-L6-v2
    rules:
      - options:
          annotator: local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0
          context_window: null
          precision: bf16
          seeds: [0, 1, 2, 3, 4, 5, 6, 7]
      - params: {backbone: *minilm, max_tokens: 256, learning_rate: 1.0e-4, tuning_mode: efficiency}
      - {when: {method: [structcbm]}, params: {batch_size: 32}}
      # Some rivals take a second for each text.
      - {when: {tag: &rivals [with LLM classifiers, matched]}, options: {test_size: 500, seeds: [0, 1, 2, 3, 4]}}
      - {when: {tag: *rivals, dataset: [medabs]}, options: {test_size: 300}}
      - {when: {method: &banked [c3m, cbllm], dataset: [sst2]}, params: *few}
      - {when: {method: *banked, dataset: [agnews]}, params: *more}
      - {when: {method: *banked, dataset: [medabs]}, params: *many}
      # Each of SparseCBM's concepts has a pass of its own, so it keeps its default of ten.
      - {when: {method: [sparsecbm]}, params: {n_concepts: null}}
      - {when: {llm: ["openai:gpt-4o", "qwen:qwen-plus"]}, skip: The study has one LLM.}
      - {when: {embedder: [Qwen/Qwen3-Embedding-0.6B, FacebookAI/roberta-base]}, skip: The study has one embedder.}
  cpu:
    replace:
      deepseek:deepseek-chat: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
      openai:gpt-4o: local:HuggingFaceTB/SmolLM2-360M-Instruct
      qwen:qwen-plus: local:HuggingFaceTB/SmolLM2-135M-Instruct
    rules:
      # Every cell has a pinned precision, so that every processor finds the stored answers.
      - options: {context_window: null, test_size: 1000, precision: int8, annotator: "local:google/flan-t5-large"}
      # On SST-2, flan-t5-base accepts hardly any discriminative concept.
      - when: {dataset: [medabs, finaquery], tag: [null, with LLM classifiers]}
        options: &cheaper {annotator: "local:google/flan-t5-base", precision: bf16}
      - {when: {dataset: [agnews]}, options: {annotator: "local:google/flan-t5-base"}}
      - {when: {method: [roberta, distilbert, llm-direct, llm-icl]}, options: *cheaper}
      # The LLM classifiers take seconds a text, and all methods of a table get the same rows.
      - {when: {tag: [with LLM classifiers]}, options: {test_size: 500}}
      - {when: {tag: [with LLM classifiers], dataset: [medabs]}, options: {test_size: 200}}
      - {when: {dataset: [sst2, agnews]}, options: {seeds: [0, 1, 2]}}
      # The smaller LLMs have not been shown to be sound in int8.
      - {when: {llm: ["openai:gpt-4o", "qwen:qwen-plus"]}, options: {precision: bf16}}
      - when: {method: [structcbm]}
        params: {tuning_mode: efficiency}
      # The stored cells in bf16 read whole shots, and give up no search.
      - {when: {method: [structcbm], llm: ["openai:gpt-4o", "qwen:qwen-plus"]}, params: &unlimited {shot_tokens: null, patience: null}}
      - {when: {method: [structcbm], dataset: [medabs, finaquery], tag: [null, with LLM classifiers]}, params: *unlimited}
      - {when: {tag: [matched]}, options: {test_size: 500, seeds: [0, 1, 2]}}
      - when: {method: *backbone_methods, tag: [null, with LLM classifiers]}
        params: {max_tokens: 128}
      # Each concept has its own pass and mask, and BERT-base has eight times the weights to mask.
      - when: {method: [sparsecbm]}
        params: {backbone: sentence-transformers/all-MiniLM-L6-v2}
      - when: {method: [tbm, sparsecbm], dataset: [medabs, finaquery]}
        skip: TBM and SparseCBM are too slow on this data set for the cpu scale.
      # About 600 training rows, once a tenth is held out.
      - {when: {shots: [all], dataset: [sst2]}, options: {shots: 334}}
      - {when: {shots: [all], dataset: [agnews]}, options: {shots: 167}}
      - {when: {shots: [all], dataset: [medabs]}, options: {shots: 134}}
      - {when: {shots: [all], dataset: [finaquery]}, options: {shots: 84}}
  smoke:
    replace:
      deepseek:deepseek-chat: &llm local:HuggingFaceTB/SmolLM2-135M-Instruct
      openai:gpt-4o: *llm
      qwen:qwen-plus: *llm
      sentence-transformers/all-mpnet-base-v2: &encoder sentence-transformers/all-MiniLM-L6-v2
      Qwen/Qwen3-Embedding-0.6B: *encoder
      FacebookAI/roberta-base: *encoder
    rules:
      - options: {annotator: "local:google/flan-t5-small", context_window: 1536, test_size: 10}
      - {when: {shots: [5, 10]}, options: {shots: 2}}
      - {when: {shots: [all]}, options: {shots: 4}}
      - when: {method: [finetune, roberta, distilbert, c3m, cbllm, sparsecbm]}
        params: {backbone: *encoder, max_tokens: 32, epochs: 1, min_steps: 4, n_concepts: 5}
      - when: {method: [distilbert]}  # or its rows would read the same as RoBERTa's
        params: {backbone: distilbert/distilbert-base-uncased}
      - when: {method: [sparsecbm]}
        params: {pruning_steps: 1, fisher_batches: 1}
      - when: {method: [tbm]}
        params: {rounds: 1}
      - when: {method: [structcbm]}
        params:
          tuning_mode: efficiency
          min_prototypes: 1
          max_prototype_proposals: 1
          max_discriminative_proposals: 1
          neighbors: 1
          rewrites: 1
          epochs: 1
