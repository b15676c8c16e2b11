# Eight intents of HWU64, with model-written statements about the text, as AnchorCBM writes them.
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
  calendar_remove: The text asks to delete a calendar event.
  email_sendemail: The text asks to send an email.
  general_praise: The text thanks or praises the assistant.
  iot_hue_lighton: The text asks to switch on the lights.
  music_query: The text asks about a song.
  qa_currency: The text asks about the value of a currency.
  social_post: The text asks to post on social media.
  weather_query: The text asks for the weather.
