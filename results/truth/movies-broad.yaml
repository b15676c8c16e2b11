# Movie Genre, with broad, list-like descriptions of the kind that LLMs write. They are model-written.
description: Summaries of films are sorted by their genre.
hub: adrienheymans/imdb-movie-genres
label_column: genre
folder: movie_genre
classes: [documentary, comedy, horror, western]
class_descriptions:
  documentary: Films that explore real people, historical events, social issues, nature, or culture.
  comedy: Stories with humorous situations, quirky characters, misunderstandings, satire, or romantic mishaps.
  horror: Plots involving killers, monsters, ghosts, curses, or other terrifying and supernatural threats.
  western: Tales of the American frontier, featuring cowboys, outlaws, sheriffs, ranchers, or gunfights.
public: true
