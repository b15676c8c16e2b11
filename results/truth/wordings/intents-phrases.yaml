# Eight intents of HWU64, with model-written noun phrases, as LLMs often write them.
description: Requests to a voice assistant are sorted by their intent.
hub: FastFit/hwu_64
hub_label_spaces: _
folder: hwu64
public: true
labelled_by: crowd workers
licence: none stated
citation: Liu et al. 2019, Benchmarking Natural Language Understanding Services for Building Conversational Agents
seen_by: [MoritzLaurer/deberta-v3-base-zeroshot]
# Every eighth intent, in alphabetical order.
classes: [calendar_remove, email_sendemail, general_praise, iot_hue_lighton, music_query, qa_currency, social_post,
  weather_query]
class_descriptions:
  calendar_remove: Cancelling or clearing appointments, meetings or reminders.
  email_sendemail: Writing or replying to someone by email.
  general_praise: Compliments or gratitude for the help given.
  iot_hue_lighton: Activating lamps or lighting.
  music_query: Questions about a track, its title or its artist.
  qa_currency: Conversion between different kinds of money.
  social_post: Publishing a tweet, a status or a complaint online.
  weather_query: Questions about rain, temperature or the forecast.
