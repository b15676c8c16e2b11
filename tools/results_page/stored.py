"""A paper's table from the stored cells. Needs no data and no model."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from cbmbench.papers.claims import Finding, findings
from cbmbench.papers.layout import Choices, kind_of, lay_out
from cbmbench.papers.measure import AUDIT_METRICS, Measured, Outcomes, measure
from cbmbench.papers.plan import stored_plan
from cbmbench.papers.spec import read_table
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import result_files

RESULTS = Path(__file__).parents[2] / "results"
FOLDER = "papers"
SCALE = "cpu"


@dataclass
class StoredTable:
    results: Path
    id: str

    @cached_property
    def measured(self) -> list[Measured]:
        """The figures that come from cells, where every seed and random draw is stored."""
        cells = _finished_cells(folder := unpacked(self.results / FOLDER), frozenset(result_files(folder)))
        slots = lay_out(read_table(self.id), Choices(SCALE)).slots
        plans = [stored_plan(slot) for slot in slots if kind_of(slot.to_run)[0] not in AUDIT_METRICS]
        whole = [plan for plan in plans if plan.ids and cells.keys() >= set(plan.ids)]
        return [measure(plan, Outcomes(cells, {}, {})) for plan in whole]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(read_table(self.id).claims, self.measured)

    @property
    def has_page(self) -> bool:
        return (self.results / FOLDER / f"{self.id}.md").is_file()


@cache
def _finished_cells(run: Path, result_files: frozenset[Path]) -> dict[str, StoredCell]:
    """Read once for all the tables that share the run."""
    return {cell.folder.name: cell for cell in read_cells(run) if cell.result.status == "ok"}
