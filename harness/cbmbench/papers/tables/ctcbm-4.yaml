title: ablation
rows:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: Movie Genre, dataset: movie_genre}
  - - {name: No floor}
    - {name: Floor, tag: floor}
  - - {name: whole, method: ctcbm}
    - {name: no clustering, method: ctcbm, params: {clustering: false}}
    - {name: no identifiability, method: ctcbm, params: {identifiability: false}}
    - {name: TCAV, method: ctcbm, params: {importance: tcav}}
columns:
  - - {name: "%ACC", figure: accuracy}
    - {name: "%c", figure: bank_f1}
    - {name: "#c", figure: n_concepts}
    - {name: Concept F1, figure: concept_f1}
published: |
  90.6 74.5 12 -
  90.4 83.9 19 -
  91.2 72.5 14 -
  90.6 70.1 12 -
  90.6 74.5 12 -
  90.4 83.9 19 -
  91.2 72.5 14 -
  90.6 70.1 12 -
  99.5 92.9 18 -
  99.4 91.1 26 -
  99.3 91.4 18 -
  99.5 92.5 18 -
  99.5 92.9 18 -
  99.4 91.1 26 -
  99.3 91.4 18 -
  99.5 92.5 18 -
  92.7 84.5 14 -
  92.1 76.2 24 -
  91.2 76.4 13 -
  92.0 75.1 14 -
  92.7 84.5 14 -
  92.1 76.2 24 -
  91.2 76.4 13 -
  92.0 75.1 14 -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
