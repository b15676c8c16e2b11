# DBpedia: all 14 classes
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
folder: dbpedia
class_descriptions:
  Company: The text describes a company.
  EducationalInstitution: The text describes a school or university.
  Artist: The text describes an artist, musician or writer.
  Athlete: The text describes an athlete.
  OfficeHolder: The text describes a politician.
  MeanOfTransportation: The text describes a ship, aircraft or vehicle.
  Building: The text describes a building.
  NaturalPlace: The text describes a river, lake or mountain.
  Village: The text describes a village.
  Animal: The text describes an animal.
  Plant: The text describes a plant.
  Album: The text describes a music album.
  Film: The text describes a film.
  WrittenWork: The text describes a book or journal.
