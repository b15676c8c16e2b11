"""Keep results/papers small: before it is packed, only the main tables' cells keep each row's activations."""

import gzip
import json
from pathlib import Path

from cbmbench.files import plain_or_gzipped, read_json_lines
from cbmbench.results.schema import PREDICTIONS_FILE
from tools.results_page.stored import StoredTable

MAIN_TABLES = ("structcbm-2", "structcbm-2-matched", "ctcbm-2", "ctcbm-2-matched")


def drop_activations(cell: Path) -> None:
    file = plain_or_gzipped(cell / PREDICTIONS_FILE)
    rows = [row for _, row in read_json_lines(file)]
    if [row for row in rows if row.pop("activations", None) is not None]:
        text = "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
        file.write_bytes(gzip.compress(text.encode(), mtime=0) if file.suffix == ".gz" else text.encode())


def main(results: Path) -> None:
    tables = [StoredTable(results, name) for name in MAIN_TABLES]
    kept = {name for table in tables for slot in table.slots for name in table.ids_of(slot)}
    for name, cell in tables[0].finished.items():
        if name not in kept:
            drop_activations(cell.folder)


if __name__ == "__main__":
    main(Path("results"))
