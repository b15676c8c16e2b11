title: ablation with random importance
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
    - {name: random, method: ctcbm, params: {importance: random}, repeat: {random_draw: 10}}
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
  90.5±0.9 73.9±4.3 13.5±2.1 -
  90.6 74.5 12 -
  90.4 83.9 19 -
  91.2 72.5 14 -
  90.6 70.1 12 -
  90.5±0.9 73.9±4.3 13.5±2.1 -
  99.5 92.9 18 -
  99.4 91.1 26 -
  99.3 91.4 18 -
  99.5 92.5 18 -
  99.5±0.3 78.6±11.6 18.9±1.0 -
  99.5 92.9 18 -
  99.4 91.1 26 -
  99.3 91.4 18 -
  99.5 92.5 18 -
  99.5±0.3 78.6±11.6 18.9±1.0 -
  92.7 84.5 14 -
  92.1 76.2 24 -
  91.2 76.4 13 -
  92.0 75.1 14 -
  91.7±0.3 71.9±2.8 14.1±2.0 -
  92.7 84.5 14 -
  92.1 76.2 24 -
  91.2 76.4 13 -
  92.0 75.1 14 -
  91.7±0.3 71.9±2.8 14.1±2.0 -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
