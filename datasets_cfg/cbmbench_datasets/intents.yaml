# HWU64: requests to a voice assistant, 8 of its intents, each also a concept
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
  calendar_remove: The user wants to remove an event from the calendar.
  email_sendemail: The user wants to send an email.
  general_praise: The user praises or thanks the assistant.
  iot_hue_lighton: The user wants the lights turned on.
  music_query: The user asks for information about a song.
  qa_currency: The user asks about exchange rates.
  social_post: The user wants to post on social media.
  weather_query: The user asks about the weather.
