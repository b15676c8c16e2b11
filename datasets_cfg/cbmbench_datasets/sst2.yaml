# Stanford Sentiment Treebank: film review sentences, 2 classes
description: Sentences from film reviews are sorted by their sentiment.
hub: SetFit/sst2
labels: [negative, positive]
public: true
labelled_by: crowd workers
licence: none stated
citation: Socher et al. 2013, Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank
seen_by: [google/flan-t5, MoritzLaurer/deberta-v3-base-zeroshot]
