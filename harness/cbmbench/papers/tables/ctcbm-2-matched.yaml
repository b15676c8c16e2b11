title: main results, with one encoder, text length and number of concepts
in_paper: false
every:
  tag: matched
  options: {embedder: &encoder sentence-transformers/all-MiniLM-L6-v2}
  params: {backbone: *encoder, max_tokens: 256}
rows:
  - - {name: Class names, method: class-names}
    - {name: Probe, method: probe}
    - {name: Black box, method: finetune}
    - {name: SetFit, method: setfit, params: {iterations: 1}}
    - {name: C3M, method: c3m}
    - {name: CB-LLM, method: cbllm}
    - {name: CT-CBM, method: ctcbm}
columns:
  - - {name: AG News, dataset: agnews, params: {min_concepts: 12}}
    - {name: DBpedia, dataset: dbpedia, params: {min_concepts: 18}}
    - {name: LEDGAR, dataset: ledgar, params: {min_concepts: 12}}
    - {name: MedAbs, dataset: medabs, params: {min_concepts: 15}}
    - {name: Movie Genre, dataset: movie_genre, params: {min_concepts: 12}}
  - - {name: "%ACC", figure: accuracy}
    - {name: "#c", figure: n_concepts}
percent: true
notes:
  - This table is not in the paper. Every method has all-MiniLM-L6-v2, and reads at most 256 tokens.
  - >-
    Every concept method aims at three concepts a class. CT-CBM chooses them from a larger bank and adds more if they
    are incomplete.
