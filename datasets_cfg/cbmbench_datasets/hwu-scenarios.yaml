# HWU64: requests to a voice assistant, 18 scenarios, with their 64 intents as hidden concepts
description: Requests to a voice assistant are sorted by their scenario.
hub: FastFit/hwu_64
hub_label_spaces: _
folder: hwu64
hidden_concepts: label
label_groups:
  alarm: [alarm_query, alarm_remove, alarm_set]
  audio: [audio_volume_down, audio_volume_mute, audio_volume_up]
  calendar: [calendar_query, calendar_remove, calendar_set]
  cooking: [cooking_recipe]
  datetime: [datetime_convert, datetime_query]
  email: [email_addcontact, email_query, email_querycontact, email_sendemail]
  general: [general_affirm, general_commandstop, general_confirm, general_dontcare, general_explain, general_joke,
    general_negate, general_praise, general_quirky, general_repeat]
  iot: [iot_cleaning, iot_coffee, iot_hue_lightchange, iot_hue_lightdim, iot_hue_lightoff, iot_hue_lighton,
    iot_hue_lightup, iot_wemo_off, iot_wemo_on]
  lists: [lists_createoradd, lists_query, lists_remove]
  music: [music_likeness, music_query, music_settings]
  news: [news_query]
  play: [play_audiobook, play_game, play_music, play_podcasts, play_radio]
  qa: [qa_currency, qa_definition, qa_factoid, qa_maths, qa_stock]
  recommendation: [recommendation_events, recommendation_locations, recommendation_movies]
  social: [social_post, social_query]
  takeaway: [takeaway_order, takeaway_query]
  transport: [transport_query, transport_taxi, transport_ticket, transport_traffic]
  weather: [weather_query]
public: true
labelled_by: crowd workers
licence: none stated
citation: Liu et al. 2019, Benchmarking Natural Language Understanding Services for Building Conversational Agents
seen_by: [MoritzLaurer/deberta-v3-base-zeroshot]
