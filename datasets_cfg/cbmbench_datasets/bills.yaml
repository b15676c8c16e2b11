# Summaries of US Congress bills, 21 topics, with their subtopics as hidden concepts; needs --data-dir
description: Summaries of bills in the US Congress are sorted by their policy topic.
folder: bills
hidden_concepts: subtopic
public: true
labelled_by: the Congressional Bills Project
licence: none stated; the sample is from TopicGPT's repository (MIT)
citation: "Adler and Wilkerson, Congressional Bills Project; Pham et al. 2024, TopicGPT: A Prompt-based Topic Modeling Framework"
