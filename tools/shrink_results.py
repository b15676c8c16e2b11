"""Keep the stored runs small: `python -m tools.shrink_results papers|shipped`.

`papers` drops the activations outside the main tables, before that run is packed. `shipped` writes the cells that come
with the package, without scores, activations, answers and ledgers.
"""

import io
import lzma
import shutil
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from cbmbench.files import compact_json, read_json_lines
from cbmbench.results.bundles import SHIPPED_FILE, unpacked, write_bundle
from cbmbench.results.schema import CELLS_FOLDER, PREDICTIONS_FILE
from tools.results_page.stored import RESULTS, StoredTable

MAIN_TABLES = ("structcbm-2", "structcbm-2-matched", "ctcbm-2", "ctcbm-2-matched")
SHIPPED_RUNS = ("papers", "truth/own", "few-shot/shots", "few-shot/labels")


def drop_from_predictions(cell: Path, *keys: str) -> None:
    rows = [row for _, row in read_json_lines(cell / PREDICTIONS_FILE)]
    lines = (compact_json({key: value for key, value in row.items() if key not in keys}) + "\n" for row in rows)
    (cell / PREDICTIONS_FILE).write_text("".join(lines), encoding="utf-8")


def shrink_papers() -> None:
    tables = [StoredTable(RESULTS, name) for name in MAIN_TABLES]
    kept = {name for table in tables for entry in table.measured for name in entry.planned.ids}
    for cell in (RESULTS / "papers" / CELLS_FOLDER).glob("[!.]*"):
        if cell.name not in kept:
            drop_from_predictions(cell, "activations")


def write_shipped() -> None:
    bundle, plain = io.BytesIO(), io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        cells = Path(folder, CELLS_FOLDER)
        for run in SHIPPED_RUNS:
            shutil.copytree(unpacked(RESULTS / run) / CELLS_FOLDER, cells, dirs_exist_ok=True)
        for cell in cells.iterdir():
            drop_from_predictions(cell, "scores", "activations")
        write_bundle(Path(folder), bundle)
    # Cells repeat each other's rows, which only one stream over all of them can use.
    with ZipFile(bundle) as packed, ZipFile(plain, "w") as archive:
        for name in packed.namelist():
            archive.writestr(ZipInfo(name), packed.read(name))
    SHIPPED_FILE.write_bytes(lzma.compress(plain.getvalue(), preset=9))


if __name__ == "__main__":
    {"papers": shrink_papers, "shipped": write_shipped}[sys.argv[1]]()
