"""The concepts of one stored cell."""

from pathlib import Path

from cbmbench.contract.concepts import read_library
from cbmbench.reporting.formats import Table


def concepts_table(cell: Path) -> str:
    rows = [
        [concept.label or "", concept.against or "", concept.name, concept.description]
        for concept in read_library(cell / "model" / "library.json")
    ]
    return Table(["For", "Against", "Concept", "Description"], rows, text_columns=4).markdown()
