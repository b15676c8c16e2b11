# FinaQuery: personal finance questions, 8 model-labelled topics
description: Questions about personal finance are sorted by their subject.
hub: Akhil-Theerthala/PersonalFinance_v2
text_column: query
label_column: category
labels:
  - Debt Management & Credit
  - Retirement Planning
  - Investing & Wealth Building
  - Tax Planning & Optimization
  - Budgeting & Cash Flow Management
  - Insurance & Risk Management
  - Savings & Emergency Funds
  - Estate Planning & Legacy
test_fraction: 0.25
public: true
labelled_by: a language model
licence: see the data set's card
citation: Akhil Theerthala, PersonalFinance_v2
