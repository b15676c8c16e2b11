"""Users' files, read row by row as text: CSV, TSV, JSON Lines, Parquet and xlsx."""
