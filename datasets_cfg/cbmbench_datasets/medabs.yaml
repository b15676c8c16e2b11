# Medical Abstracts: 5 groups of conditions
description: Abstracts of medical papers are sorted by the kind of condition that they discuss.
hub: TimSchopf/medical_abstracts
text_column: medical_abstract
label_column: condition_label
first_label_id: 1
labels:
  - neoplasms
  - digestive system diseases
  - nervous system diseases
  - cardiovascular diseases
  - general pathological conditions
public: true
licence: CC BY-SA 3.0
citation: Schopf, Braun and Matthes 2022, Evaluating Unsupervised Text Classification
