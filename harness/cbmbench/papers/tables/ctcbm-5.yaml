title: a decoder as the backbone
rows:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: Movie Genre, dataset: movie_genre}
  - - {name: "%ACC", figure: accuracy}
    - {name: "%c", figure: bank_f1}
    - {name: "#c", figure: n_concepts}
    - {name: Concept F1, figure: concept_f1}
columns:
  - - {name: "{backbone}", params: {backbone: google/gemma-2-2b}}
  - - {name: black box, method: finetune}
    - {name: CT-CBM, method: ctcbm}
    - {name: CT-CBM with floor, method: ctcbm, tag: floor}
published: |
  85.7 91.1 91.1
  - 83.9 83.9
  - 12 12
  - - -
  95.3 99.2 99.2
  - 99.5 99.5
  - 19 19
  - - -
  84.7 89.5 89.5
  - 74.7 74.7
  - 12 12
  - - -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
