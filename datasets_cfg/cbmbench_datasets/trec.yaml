# TREC: questions, 6 kinds of answer
description: Questions are sorted by the kind of answer that they ask for.
hub: CogComp/trec
revision: refs/convert/parquet
label_column: coarse_label
label_groups:
  abbreviation: [ABBR]
  description: [DESC]
  entity: [ENTY]
  human: [HUM]
  location: [LOC]
  numeric value: [NUM]
public: true
labelled_by: the authors
licence: none stated
citation: Li and Roth 2002, Learning Question Classifiers
seen_by: [google/flan-t5]
