# Movie Genre: IMDb plot summaries, the 4 classes of the CT-CBM paper
description: Plot summaries of films are sorted by the film's genre.
hub: adrienheymans/imdb-movie-genres
label_column: genre
classes: [documentary, comedy, horror, western]
public: true
licence: none stated
citation: IMDb, through the Genre Classification Dataset on Kaggle
