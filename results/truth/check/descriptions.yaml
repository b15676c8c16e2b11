# Model-written statements for people's fine labels, written from the labels' names alone.
hwu-scenarios:
  alarm_query: The text asks which alarms are set.
  alarm_remove: The text asks to cancel an alarm.
  alarm_set: The text asks to set an alarm.
  audio_volume_down: The text asks to lower the volume.
  audio_volume_mute: The text asks for silence or muting.
  audio_volume_up: The text asks to raise the volume.
  calendar_query: The text asks what is on the calendar.
  calendar_remove: The text asks to delete a calendar event.
  calendar_set: The text asks to add an event or a reminder.
  datetime_convert: The text asks to convert between time zones.
  datetime_query: The text asks for the current time or date.
  email_addcontact: The text asks to add a new contact.
  email_query: The text asks whether emails have arrived.
  email_querycontact: The text asks for a contact's details.
  email_sendemail: The text asks to send an email.
  general_affirm: The text says that the answer was correct.
  general_commandstop: The text tells the assistant to stop.
  general_confirm: The text asks the assistant to check or confirm something.
  general_dontcare: The text says that any option is fine.
  general_explain: The text asks for an explanation.
  general_joke: The text asks for a joke.
  general_negate: The text says that the answer was wrong.
  general_praise: The text thanks or praises the assistant.
  general_quirky: The text makes small talk.
  general_repeat: The text asks the assistant to repeat something.
  iot_cleaning: The text asks to start the vacuum cleaner.
  iot_coffee: The text asks for coffee.
  iot_hue_lightchange: The text asks to change the colour of the lights.
  iot_hue_lightdim: The text asks to dim the lights.
  iot_hue_lightoff: The text asks to turn off the lights.
  iot_hue_lighton: The text asks to turn on the lights.
  iot_hue_lightup: The text asks to brighten the lights.
  iot_wemo_off: The text asks to turn off a plug or socket.
  iot_wemo_on: The text asks to turn on a plug or socket.
  lists_createoradd: The text asks to create a list or add to one.
  lists_query: The text asks what is on a list.
  lists_remove: The text asks to delete a list or an item.
  music_likeness: The text gives an opinion of some music.
  music_query: The text asks for information about a song.
  music_settings: The text asks to shuffle, repeat or skip songs.
  play_audiobook: The text asks to play an audiobook.
  play_game: The text asks to play a game.
  play_music: The text asks to play music.
  play_podcasts: The text asks to play a podcast.
  play_radio: The text asks to play the radio.
  qa_currency: The text asks about exchange rates.
  qa_definition: The text asks for a definition.
  qa_factoid: The text asks for a fact about a person or a place.
  qa_maths: The text asks for a calculation.
  qa_stock: The text asks about stock prices.
  recommendation_events: The text asks about local events.
  recommendation_locations: The text asks to find a shop or a place.
  recommendation_movies: The text asks about movies.
  social_post: The text asks to post on social media.
  social_query: The text asks what is new on social media.
  takeaway_order: The text asks to order food.
  takeaway_query: The text asks about a restaurant's takeaway or delivery.
  transport_query: The text asks for directions or train times.
  transport_taxi: The text asks for a taxi.
  transport_ticket: The text asks to book a ticket.
  transport_traffic: The text asks about the traffic.
bills:
  Personnel Issues: The text is about military personnel or veterans.
  Insurance: The text is about health insurance coverage.
  Higher: The text is about higher education.
  Tax Code: The text is about the tax code.
  Natural Gas & Oil: The text is about oil or natural gas.
  Elementary & Secondary: The text is about elementary or secondary schools.
  Small Businesses: The text is about small businesses.
  Disease Prevention: The text is about preventing or treating a disease.
  Water Resources: The text is about water resources.
  Indigenous Affairs: The text is about Native American tribes.
  Consumer Safety: The text is about consumer safety or fraud.
  Employee Benefits: The text is about pensions or employee benefits.
  Drug Industry: The text is about drugs or medical devices.
  Consumer Finance: The text is about consumer credit or mortgages.
  Insurance Providers: The text is about payments to health care providers.
  Right to Privacy: The text is about privacy.
  Bureaucracy: The text is about the oversight of federal agencies.
  Species & Forest: The text is about protecting animals or forests.
  Air Pollution: The text is about air pollution or climate change.
  Child Abuse: The text is about crimes against children.
  Political Campaigns: The text is about elections or campaigns.
  Banking: The text is about banks.
  Manpower: The text is about the health care workforce.
  Drinking Water: The text is about water quality.
  Family Issues: The text is about families or domestic violence.
  Alternative & Renewable: The text is about renewable energy.
  Elderly Assistance: The text is about assistance for the elderly.
  Postal Service: The text is about the postal service.
  Court Administration: The text is about courts.
  Air Travel: The text is about aviation.
  Maritime: The text is about ships or ports.
  Long-term Care: The text is about long-term care.
