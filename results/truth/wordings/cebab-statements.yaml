# CEBaB, with model-written statements about the text, as AnchorCBM writes them.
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
  - {name: good food, description: "The text praises the food.", label: positive, column: food, value: Positive}
  - {name: bad food, description: "The text criticises the food.", label: negative, column: food, value: Negative}
  - {name: good service, description: "The text praises the service.", label: positive, column: service, value: Positive}
  - {name: bad service, description: "The text criticises the service.", label: negative, column: service, value: Negative}
  - {name: good ambiance, description: "The text praises the atmosphere or the decor.", label: positive, column: ambiance, value: Positive}
  - {name: bad ambiance, description: "The text criticises the atmosphere or the decor.", label: negative, column: ambiance, value: Negative}
  - {name: quiet, description: "The text says that the place is quiet.", label: positive, column: noise, value: Positive}
  - {name: noisy, description: "The text complains about the noise.", label: negative, column: noise, value: Negative}
