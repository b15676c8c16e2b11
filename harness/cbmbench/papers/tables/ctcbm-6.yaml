title: diversity on the topic bank
every: {params: {source: topics}}
rows:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: Movie Genre, dataset: movie_genre}
  - - {name: "%ACC", figure: accuracy}
    - {name: "%c", figure: bank_f1}
    - {name: "#c", figure: n_concepts}
    - {name: "%D", figure: diversity}
    - {name: Concept F1, figure: concept_f1}
columns:
  - - {name: "{backbone}", params: {backbone: google-bert/bert-base-uncased}}
    - {name: "{backbone}", params: {backbone: microsoft/deberta-large}}
  - - {name: C3M, method: c3m}
    - {name: CT-CBM, method: ctcbm}
    - {name: CT-CBM with floor, method: ctcbm, tag: floor}
published: |
  91.1 91.1 91.1 92.1 91.2 91.2
  54.8 52.1 52.1 55.0 55.4 55.4
  100 12 12 100 13 13
  78.5 79.3 79.3 78.5 79.1 79.1
  - - - - - -
  99.5 99.5 99.5 99.5 99.4 99.4
  52.0 81.1 81.1 53.0 76.0 76.0
  100 18 18 100 19 19
  80.3 77.5 77.5 80.3 76.9 76.9
  - - - - - -
  91.3 92.6 92.6 92.4 92.7 92.7
  45.3 50.4 50.4 51.5 52.1 52.1
  100 14 14 100 13 13
  78.8 78.9 78.9 78.8 78.1 78.1
  - - - - - -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - "%c is against the bank's own annotation, with present and absent averaged; Concept F1 is against the judge."
