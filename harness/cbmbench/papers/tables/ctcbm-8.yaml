title: interventions
rows:
  - - {name: "0", figure: "interventions:0"}
    - {name: "1", figure: "interventions:1"}
    - {name: "2", figure: "interventions:2"}
    - {name: "3", figure: "interventions:3"}
    - {name: "4", figure: "interventions:4"}
columns:
  - - {name: AG News, dataset: agnews}
    - {name: Movie Genre, dataset: movie_genre}
    - {name: CEBaB, dataset: cebab-2}
  - - {name: CT-CBM, method: ctcbm}
    - {name: CT-CBM with floor, method: ctcbm, tag: floor}
published: |
  90.6 90.6 92.7 92.7 - -
  91.3 91.3 93.6 93.6 - -
  91.6 91.6 93.8 93.8 - -
  91.7 91.7 94.0 94.0 - -
  91.8 91.8 94.0 94.0 - -
percent: true
notes:
  - The floor is the authors' three concepts a class, which their counts follow. Their figure stands beside both variants.
  - Accuracy on the judged texts, after setting up to that many wrong concepts a text to the judge's label.
  - >-
    CEBaB is not in the paper. People labelled its eight concepts (Abraham et al. 2022), and concepts are set to their
    labels. CT-CBM learns from them too; the annotator fills in the two thirds of the training labels that they left out.
