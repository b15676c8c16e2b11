title: sources of annotation
rows:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: Movie Genre, dataset: movie_genre}
  - - {name: "%ACC", figure: accuracy}
    - {name: "%c", figure: bank_f1}
    - {name: "#c", figure: n_concepts}
    - {name: Concept F1, figure: concept_f1}
columns:
  - - {name: "Topics:", params: {source: topics}}
    - {name: "Union:", params: {source: union}}
  - - {name: C3M, method: c3m}
    - {name: CT-CBM, method: ctcbm}
    - {name: CT-CBM with floor, method: ctcbm, tag: floor}
published: |
  91.1 91.1 91.1 90.3 91.1 91.1
  54.8 52.1 52.1 56.2 80.8 80.8
  100 12 12 141 12 12
  - - - - - -
  99.5 99.5 99.5 99.5 99.5 99.5
  52.0 81.1 81.1 58.9 91.3 91.3
  100 18 18 163 18 18
  - - - - - -
  91.3 92.6 92.6 91.5 91.6 91.6
  45.3 50.4 50.4 54.5 82.6 82.6
  100 14 14 168 16 16
  - - - - - -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
