# GoEmotions: Reddit comments, 6 classes, with people's labels of 27 emotions
description: Comments from an online forum are sorted by the emotion that they express.
hub: google-research-datasets/go_emotions
hub_config: simplified
hub_columns: {emotions: labels}
label_column: labels
label_groups:
  anger: [anger, annoyance, disapproval]
  disgust: [disgust]
  fear: [fear, nervousness]
  joy: [admiration, amusement, approval, caring, desire, excitement, gratitude, joy, love, optimism, pride, relief]
  sadness: [disappointment, embarrassment, grief, remorse, sadness]
  surprise: [confusion, curiosity, realization, surprise]
public: true
labelled_by: crowd workers
licence: Apache-2.0
citation: "Demszky et al. 2020, GoEmotions: A Dataset of Fine-Grained Emotions"
seen_by: [MoritzLaurer/deberta-v3-base-zeroshot]
concepts:
  - {name: anger, description: The writer is angry., label: anger, column: emotions, value: anger}
  - {name: annoyance, description: The writer is annoyed., label: anger, column: emotions, value: annoyance}
  - {name: disapproval, description: The writer disapproves or disagrees., label: anger, column: emotions, value: disapproval}
  - {name: disgust, description: The writer is disgusted., label: disgust, column: emotions, value: disgust}
  - {name: fear, description: The writer is afraid., label: fear, column: emotions, value: fear}
  - {name: nervousness, description: The writer is nervous or worried., label: fear, column: emotions, value: nervousness}
  - {name: admiration, description: The writer admires or praises something., label: joy, column: emotions, value: admiration}
  - {name: amusement, description: The writer is amused., label: joy, column: emotions, value: amusement}
  - {name: approval, description: The writer approves or agrees., label: joy, column: emotions, value: approval}
  - {name: caring, description: The writer shows care for someone., label: joy, column: emotions, value: caring}
  - {name: desire, description: The writer wishes for something., label: joy, column: emotions, value: desire}
  - {name: excitement, description: The writer is excited., label: joy, column: emotions, value: excitement}
  - {name: gratitude, description: The writer is thankful., label: joy, column: emotions, value: gratitude}
  - {name: joy, description: The writer is happy., label: joy, column: emotions, value: joy}
  - {name: love, description: The writer expresses love., label: joy, column: emotions, value: love}
  - {name: optimism, description: The writer is hopeful., label: joy, column: emotions, value: optimism}
  - {name: pride, description: The writer is proud., label: joy, column: emotions, value: pride}
  - {name: relief, description: The writer is relieved., label: joy, column: emotions, value: relief}
  - {name: disappointment, description: The writer is disappointed., label: sadness, column: emotions, value: disappointment}
  - {name: embarrassment, description: The writer is embarrassed., label: sadness, column: emotions, value: embarrassment}
  - {name: grief, description: The writer mourns a death., label: sadness, column: emotions, value: grief}
  - {name: remorse, description: The writer is sorry., label: sadness, column: emotions, value: remorse}
  - {name: sadness, description: The writer is sad., label: sadness, column: emotions, value: sadness}
  - {name: confusion, description: The writer is confused., label: surprise, column: emotions, value: confusion}
  - {name: curiosity, description: The writer is curious., label: surprise, column: emotions, value: curiosity}
  - {name: realization, description: The writer has just realised something., label: surprise, column: emotions, value: realization}
  - {name: surprise, description: The writer is surprised., label: surprise, column: emotions, value: surprise}
