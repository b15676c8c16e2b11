title: StructCBM with other LLMs
every: {method: structcbm, figure: accuracy}
rows:
  - - {name: SST-2, dataset: sst2}
    - {name: AG News, dataset: agnews}
columns:
  - - {name: "{llm}", options: {llm: "deepseek:deepseek-chat"}}
    - {name: "{llm}", options: {llm: "openai:gpt-4o"}}
    - {name: "{llm}", options: {llm: "qwen:qwen-plus"}}
published: |
  0.8390 0.8680 0.8011
  0.8545 0.8567 0.8456
