title: main results
rows:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: LEDGAR, dataset: ledgar}
    - {name: MedAbs, dataset: medabs}
    - {name: Movie Genre, dataset: movie_genre}
  - - {name: "%ACC", figure: accuracy}
    - {name: "%c", figure: bank_f1}
    - {name: "#c", figure: n_concepts}
    - {name: Concept F1, figure: concept_f1}
columns:
  - - {name: "{backbone}", params: {backbone: google-bert/bert-base-uncased}}
    - {name: "{backbone}", params: {backbone: microsoft/deberta-large}}
  - - {name: black box, method: finetune}
    - {name: C3M, method: c3m}
    - {name: CB-LLM, method: cbllm}
    - {name: CT-CBM, method: ctcbm}
    - {name: CT-CBM with floor, method: ctcbm, tag: floor}
published: |
  91.0 90.1 90.0 90.6 90.6 92.0 91.5 90.1 91.6 91.6
  - 68.8 ~56.0 74.5 74.5 - 80.2 ~69.2 88.7 88.7
  - 41 41 12 12 - 41 41 13 13
  - - - - - - - - - -
  99.4 99.5 99.3 99.5 99.5 99.4 99.5 99.4 99.5 99.5
  - 79.5 ~56.0 92.9 92.9 - 86.0 ~42.1 99.3 99.3
  - 63 63 18 18 - 63 63 19 19
  - - - - - - - - - -
  95.6 97.0 95.1 96.1 96.1 95.9 97.0 97.2 96.8 96.8
  - 64.7 ~47.7 80.2 80.2 - 75.8 ~63.4 86.8 86.8
  - 78 78 13 13 - 78 78 12 12
  - - - - - - - - - -
  62.7 56.7 57.9 56.7 56.7 62.6 60.0 59.1 60.0 60.0
  - 53.5 ~29.2 62.3 62.3 - 57.4 ~25.2 76.5 76.5
  - 57 57 15 15 - 57 57 16 16
  - - - - - - - - - -
  91.7 91.6 91.4 92.7 92.7 93.8 93.8 90.9 93.5 93.5
  - 68.7 ~29.8 84.5 84.5 - 77.1 ~52.2 84.3 84.3
  - 68 68 14 14 - 68 68 13 13
  - - - - - - - - - -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - The authors score CB-LLM's %c another way, so no difference is given.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
