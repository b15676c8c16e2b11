# AG News, with broad, list-like descriptions of the kind that LLMs write. They are model-written.
description: News items are sorted by their topic.
hub: fancyzhx/ag_news
folder: agnews
seen_by: [google/flan-t5, MoritzLaurer/deberta-v3-base-zeroshot]
class_descriptions:
  World: News about global events, politics, diplomatic relations, military conflicts, and international affairs.
  Sports: Updates and stories about various sports events, competitions, teams, athletes, and their results.
  Business: Articles about companies, markets, earnings, mergers and acquisitions, and economic policies.
  Sci/Tech: The latest developments in science and technology, including computers, software, the internet, and space.
public: true
