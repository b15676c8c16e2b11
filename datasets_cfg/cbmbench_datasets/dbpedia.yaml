# DBpedia: the 6 classes of the CT-CBM paper
description: Opening paragraphs of encyclopedia articles are sorted by the kind of thing that they describe.
hub: fancyzhx/dbpedia_14
hub_config: dbpedia_14
text_column: content
labels: [Company, EducationalInstitution, Artist, Athlete, OfficeHolder, MeanOfTransportation, Building,
  NaturalPlace, Village, Animal, Plant, Album, Film, WrittenWork]
seen_by: [google/flan-t5]
public: true
licence: CC BY-SA 3.0
citation: Zhang, Zhao and LeCun 2015, Character-level Convolutional Networks for Text Classification
classes: [Company, Artist, Athlete, Building, Animal, Film]
