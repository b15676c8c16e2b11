"""Open a file by its suffix, within the limits."""

import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from cbmbench.data.files.binary_formats import read_parquet, read_workbook, unpacked_bytes
from cbmbench.data.files.records import MAX_TEXT_CHARACTERS, Record, Source
from cbmbench.data.files.text_formats import read_delimited, read_objects
from cbmbench.errors import InputError

MAX_FILE_BYTES = 2 * 10**9
READERS: dict[str, Callable[[Source], Iterator[Record]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_objects,
    ".ndjson": read_objects,
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
}


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is no file. Check the path.")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is of a kind that cannot be read. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx.")


def read_records(source: Source, streamed: bool = False) -> Iterator[Record]:
    """Wholly empty rows are passed over. Only a file that is `streamed` may have any size."""
    check_file(source.path)
    if not streamed and unpacked_bytes(source) > MAX_FILE_BYTES:
        raise InputError(f"{source.path} holds over {MAX_FILE_BYTES / 1e9:g} GB. Give a sample of its rows.")
    for record in READERS[source.path.suffix.lower()](source):
        if len(record.wanted[0]) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"{source.place} {record.number} has a text over {MAX_TEXT_CHARACTERS:,} characters. Shorten it."
            )
        yield record


def clean_text(text: str) -> str:
    # A lone surrogate, left by a cut emoji, is valid JSON but stops tokenizers.
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n").encode(errors="replace").decode())
