"""What runs and their models' predictions really spent, from the ledgers."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from operator import itemgetter
from pathlib import Path

import pandas as pd

from cbmbench.accounting.ledger import PREDICT_FOLDER, Ledger, LedgerEntry, predicting_cell
from cbmbench.errors import InputError, unknown_name
from cbmbench.files import default_cache_dir
from cbmbench.formats import Table, as_csv, as_json, dollars
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import read_cells
from cbmbench.results.schema import result_files
from cbmbench.tables.costs import metric_columns

KEYS = ("month", "model", "method", "dataset", "step")
COUNTS = ("calls", "judgements", "input_tokens", "output_tokens")
AMOUNTS = ("paid_usd", "unconfirmed_usd")
UNKNOWN = "unknown"


def spending(
    runs: str | Path | Iterable[str | Path],
    by: str | Sequence[str] = (),
    since: str | date | None = None,
    cache_dir: str | Path | None = None,
) -> pd.DataFrame:
    """What the `runs` and `predict` with their models have paid `since` a day in UTC, summed `by` any of `KEYS`.

    `paid_usd` is NaN where a price is unknown. The cache's `predict` folder counts as a run of every prediction.
    """
    keys = list(dict.fromkeys(filter(None, map(str.strip, by.split(",") if isinstance(by, str) else by))))
    if strange := set(keys) - set(KEYS):
        raise unknown_name("key in --by", min(strange), KEYS)
    start, predictions = _day(since), Path(cache_dir or default_cache_dir()) / PREDICT_FOLDER
    # A copy of a run repeats its entries.
    booked = {
        entry.id: (entry, method, dataset)
        for run in ([runs] if isinstance(runs, str | Path) else runs)
        for entry, method, dataset in _entries(Path(run), predictions)
        if entry.time >= start and entry.status != "refused"
    }
    rows = [
        [entry.time[:7], entry.model, method, dataset, entry.step, *(getattr(entry, name) for name in COUNTS)]
        + [entry.usd, entry.usd if entry.status == "unconfirmed" else 0.0]
        for entry, method, dataset in booked.values()
    ]
    frame = pd.DataFrame(rows, columns=[*KEYS, *COUNTS, *AMOUNTS]).astype(dict.fromkeys(AMOUNTS, float))
    sums = frame.groupby(keys or (lambda _: 0))[[*COUNTS, *AMOUNTS]].sum(skipna=False)
    return sums.reset_index(drop=not keys)


def spending_report(frame: pd.DataFrame, format: str) -> str:
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if format in ("csv", "json"):
        return as_json(records) if format == "json" else as_csv(list(frame), [list(row.values()) for row in records])
    keys, sums = [key for key in frame if key in KEYS], frame[[*COUNTS, *AMOUNTS]].sum(skipna=False)
    total = (
        dict.fromkeys(keys, "")
        | dict.fromkeys(keys[:1], "Total")
        | sums.astype(object).where(sums.notna(), None).to_dict()
    )
    right = metric_columns([*COUNTS, "paid_usd"]) | {"Unconfirmed part": lambda row: dollars(row["unconfirmed_usd"])}
    left = {key.replace("dataset", "data set").capitalize(): itemgetter(key) for key in keys}
    return Table.of([*(records if keys else ()), total], left, right).render(format)


def _day(since: str | date | None) -> str:
    text = str(since or "0001-01")
    try:
        return date.fromisoformat(f"{text}-01" if len(text) == len("2027-01") else text[:10]).isoformat()
    except ValueError:
        raise InputError(f"--since takes a month or a day, such as 2027-01 or 2027-01-15; not '{since}'.") from None


def _entries(run: Path, predictions: Path) -> Iterator[tuple[LedgerEntry, str, str]]:
    """Each with its method and its data set."""
    is_all = run.resolve() == predictions.resolve()
    own = Ledger(unpacked(run)).entries()
    # An interrupted run has a bill before it has a result.
    cells = read_cells(run) if result_files(unpacked(run)) or not (own or is_all) else []
    names = {cell.folder.name: (cell.result.method, cell.result.dataset) for cell in cells}
    names |= {predicting_cell(cell.folder / "model"): names[cell.folder.name] for cell in cells}
    predicted = (entry for folder in sorted(predictions.glob("*")) for entry in Ledger(folder).entries())
    for entry in [*own, *(entry for entry in predicted if is_all or entry.cell in names)]:
        yield entry, *names.get(entry.cell, (UNKNOWN, UNKNOWN))
