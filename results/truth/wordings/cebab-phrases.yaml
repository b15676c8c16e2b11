# CEBaB, with model-written noun phrases, as LLMs often write them.
description: Restaurant reviews are sorted by their sentiment.
folder: cebab
hub: CEBaB/CEBaB
hub_splits: {train: train_inclusive}
hub_columns:
  food: food_aspect_majority
  service: service_aspect_majority
  ambiance: ambiance_aspect_majority
  noise: noise_aspect_majority
  edited: edit_type
text_column: description
label_column: review_majority
blank_values: [no majority]
family_column: original_id
edit_column: edited
public: true
labelled_by: crowd workers, five for each label
licence: CC BY 4.0
citation: "Abraham et al. 2022, CEBaB: Estimating the Causal Effects of Real-World Concepts on NLP Model Behavior"
concepts:
  - {name: good food, description: "Satisfaction with the quality or taste of the dishes.", label: positive, column: food, value: Positive}
  - {name: bad food, description: "Dissatisfaction with the quality or taste of the dishes.", label: negative, column: food, value: Negative}
  - {name: good service, description: "Friendly, attentive or prompt staff.", label: positive, column: service, value: Positive}
  - {name: bad service, description: "Rude, inattentive or slow staff.", label: negative, column: service, value: Negative}
  - {name: good ambiance, description: "An appealing setting, interior or mood.", label: positive, column: ambiance, value: Positive}
  - {name: bad ambiance, description: "An unappealing setting, interior or mood.", label: negative, column: ambiance, value: Negative}
  - {name: quiet, description: "A calm room in which it is easy to talk.", label: positive, column: noise, value: Positive}
  - {name: noisy, description: "A loud room in which it is hard to talk.", label: negative, column: noise, value: Negative}
