# AG News: news leads, 4 topics
description: News items are sorted by their topic.
hub: fancyzhx/ag_news
labels: [World, Sports, Business, Sci/Tech]
public: true
labelled_by: the news sites' own sections
licence: non-commercial use (Antonio Gulli's AG corpus)
citation: Zhang, Zhao and LeCun 2015, Character-level Convolutional Networks for Text Classification
seen_by: [google/flan-t5, MoritzLaurer/deberta-v3-base-zeroshot]
