"""Find the stored cells behind a paper table's headings. Needs no data and no model."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path

from cbmbench.papers.layout import Choices, Slot, lay_out
from cbmbench.papers.plan import slot_settings
from cbmbench.papers.spec import read_table
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import result_files
from cbmbench.runner.cell import cell_id, listed_id, with_concept_labels
from cbmbench.workspace.experiment import expand

FOLDER = "papers"
SCALE = "cpu"
WITHOUT_ROWS = ("finaquery",)


@dataclass
class StoredTable:
    results: Path
    id: str

    @cached_property
    def slots(self) -> list[Slot]:
        """Those that the scale can run."""
        slots = lay_out(read_table(self.id), Choices(SCALE)).slots
        return [slot for slot in slots if not slot.skipped and slot.to_run.dataset not in WITHOUT_ROWS]

    @cached_property
    def finished(self) -> dict[str, StoredCell]:
        return _finished_cells(folder := unpacked(self.results / FOLDER), frozenset(result_files(folder)))

    @property
    def has_page(self) -> bool:
        return (self.results / FOLDER / f"{self.id}.md").is_file()

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(str(slot.to_run.dataset) for slot in self.slots))

    def cells_of(self, slot: Slot | None) -> list[StoredCell]:
        """One for each of the scale's seeds and random draws, or none."""
        ids = self.ids_of(slot) if slot else []
        return [self.finished[cell_name] for cell_name in ids] if self.finished.keys() >= set(ids) else []

    def ids_of(self, slot: Slot) -> list[str]:
        settings = slot_settings(slot)
        ids = []
        for variant, seed in product(expand(settings), settings.seeds):
            plain = cell_id(variant, str(slot.to_run.dataset), seed, settings)
            listed = with_concept_labels(variant) if settings.concept_labels else variant
            ids.append(listed_id(plain, Path(settings.concepts).name, listed) if settings.concepts else plain)
        return ids

    def slot(self, dataset: str, *marks: object) -> Slot | None:
        """A mark is a heading's name, a method or a number of shots. None where the scale skips the slot."""
        for slot in self.slots:
            slot_marks = {heading.name for heading in (*slot.row, *slot.column)} | {slot.setting("shots")}
            if slot.to_run.dataset == dataset and slot_marks | {slot.to_run.method} >= set(marks):
                return slot
        return None


@cache
def _finished_cells(run: Path, result_files: frozenset[Path]) -> dict[str, StoredCell]:
    """Read once for all the tables that share the run."""
    cells = read_cells(run) if result_files else []
    return {cell.folder.name: cell for cell in cells if cell.result.status == "ok"}
