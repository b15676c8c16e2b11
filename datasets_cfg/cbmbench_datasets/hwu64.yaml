# HWU64: requests to a voice assistant, 64 intents
description: Requests to a voice assistant are sorted by their intent.
hub: FastFit/hwu_64
hub_label_spaces: _
public: true
labelled_by: crowd workers
licence: none stated
citation: Liu et al. 2019, Benchmarking Natural Language Understanding Services for Building Conversational Agents
seen_by: [MoritzLaurer/deberta-v3-base-zeroshot]
