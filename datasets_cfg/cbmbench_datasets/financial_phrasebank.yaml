# Financial PhraseBank: sentences of business news, 3 sentiments
description: Sentences from financial news are sorted by what they mean for an investor.
hub: takala/financial_phrasebank
hub_file: data/FinancialPhraseBank-v1.0.zip/Sentences_75Agree.txt
encoding: latin-1
test_fraction: 0.3
public: true
labelled_by: people with a background in finance, at least three quarters of whom agree
licence: CC BY-NC-SA 3.0
citation: "Malo et al. 2014, Good Debt or Bad Debt: Detecting Semantic Orientations in Economic Texts"
seen_by: [MoritzLaurer/deberta-v3-base-zeroshot]
