# CEBaB: 1 or 2 stars against 4 or 5, with people's labels of 8 concepts
description: Restaurant reviews are sorted by their sentiment.
folder: cebab
label_groups: {negative: ["1", "2"], positive: ["4", "5"]}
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
  - {name: good food, description: The food was good., label: positive, column: food, value: Positive}
  - {name: bad food, description: The food was bad., label: negative, column: food, value: Negative}
  - {name: good service, description: The service was good., label: positive, column: service, value: Positive}
  - {name: bad service, description: The service was bad., label: negative, column: service, value: Negative}
  - {name: good ambiance, description: The atmosphere or decor was pleasant., label: positive, column: ambiance, value: Positive}
  - {name: bad ambiance, description: The atmosphere or decor was unpleasant., label: negative, column: ambiance, value: Negative}
  - {name: quiet, description: The noise level was pleasant., label: positive, column: noise, value: Positive}
  - {name: noisy, description: The restaurant was too noisy., label: negative, column: noise, value: Negative}
