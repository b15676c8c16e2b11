title: the paper's claims, and the cells that decide them
in_paper: false
percent: true
every: {figure: accuracy}
rows:
  - - {name: Black box, method: finetune, datasets: &all [agnews, dbpedia, ledgar, medabs, movie_genre]}
    - {name: C3M, method: c3m, datasets: *all}
    - {name: CB-LLM, method: cbllm, datasets: *all}
    - {name: CT-CBM, method: ctcbm, tag: floor}
    - {name: Without floor, method: ctcbm, datasets: *all}
    - {name: Without floor or clustering, method: ctcbm, params: {clustering: false}, datasets: &ablated [agnews, dbpedia, movie_genre]}
    - {name: Without identifiability, method: ctcbm, tag: floor, params: {identifiability: false}, datasets: *ablated}
    - {name: TCAV, method: ctcbm, tag: floor, params: {importance: tcav}, datasets: *ablated}
    - {name: Random importance, method: ctcbm, tag: floor, params: {importance: random}, datasets: *ablated}
    - {name: On its topic bank, method: ctcbm, tag: floor, params: {source: topics}, datasets: *ablated}
columns:
  - - {name: AG News, dataset: agnews}
    - {name: DBpedia, dataset: dbpedia}
    - {name: LEDGAR, dataset: ledgar}
    - {name: MedAbs, dataset: medabs}
    - {name: Movie Genre, dataset: movie_genre}
    - {name: CEBaB, dataset: cebab-2}
claims:
  # On MedAbs the paper itself loses 6 points.
  - {text: It is at most 2 points behind its black box, ours: CT-CBM, rivals: [Black box], floor: -2, datasets: [agnews, dbpedia, ledgar, movie_genre]}
  - {text: It has fewer concepts than C3M and CB-LLM, ours: Without floor, rivals: [C3M, CB-LLM], measure: fewer_concepts, datasets: *all}
  - {text: It detects the same concepts better than C3M, ours: CT-CBM, rivals: [C3M], measure: detection, datasets: *all}
  - {text: Clustering leads to fewer concepts, ours: Without floor, rivals: [Without floor or clustering], measure: fewer_concepts, datasets: *ablated}
  - {text: The identifiability score improves detection, ours: CT-CBM, rivals: [Without identifiability], measure: own_detection, datasets: *ablated}
  - {text: CIG gives better detection than TCAV, ours: CT-CBM, rivals: [TCAV], measure: own_detection, datasets: *ablated}
  - {text: CIG gives better detection than random importance, ours: CT-CBM, rivals: [Random importance], measure: own_detection, datasets: *ablated}
  - {text: Correcting up to four concepts a text raises accuracy, ours: CT-CBM, measure: interventions, datasets: [cebab-2]}
notes:
  - CT-CBM has the authors' floor of three concepts a class, which its published counts follow, unless a row says otherwise.
  - Against C3M, %c covers the concepts that both have. The published effect covers each one's own, as do the ablations here.
  - Corrections use people's labels of CEBaB, which is not in the paper. CT-CBM learns from those labels too.
