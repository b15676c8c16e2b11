title: what CT-CBM and its rivals can do
rows:
  - - {name: Needs predefined concepts, figure: "trait:needs_given_concepts"}
    - {name: Uses an LLM, figure: "trait:needs_llm"}
    - {name: Scales without annotating every pair, figure: "not:annotates_every_pair"}
    - {name: Reaches the black box, says: see ctcbm-2}
    - {name: Checks completeness, figure: "trait:checks_completeness"}
    - {name: Checks concept detection, figure: "trait:checks_detection"}
columns:
  - - {name: C3M, method: c3m}
    - {name: CB-LLM, method: cbllm}
    - {name: CT-CBM, method: ctcbm}
published: |
  Yes No No
  Yes Yes No
  No Yes Yes
  Yes Yes Yes
  No No Yes
  No No Yes
notes:
  - These are the traits that each method declares; nothing is measured.
  - Our C3M can start without seed concepts. The paper does not count CT-CBM's 9-billion-parameter model as an LLM.
