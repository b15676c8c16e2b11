"""Run the cells of some tables into one folder, or forecast them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cbmbench.errors import InputError, unknown_name
from cbmbench.files import write_text
from cbmbench.papers.audit import Ratings, audit, audit_work, write_sheet
from cbmbench.papers.catalogue import table_ids
from cbmbench.papers.layout import Choices, Layout, lay_out
from cbmbench.papers.measure import AUDIT_METRICS, Outcomes, measure
from cbmbench.papers.page import table_page
from cbmbench.papers.plan import Planned, SlotPlanner
from cbmbench.papers.spec import read_table
from cbmbench.papers.table import PaperTable
from cbmbench.results.bundles import unpacked
from cbmbench.results.cells import read_cells
from cbmbench.runner.cell import Cell
from cbmbench.runner.estimate import Forecast, forecast_cell
from cbmbench.runner.plan import Planner
from cbmbench.runner.run import open_run, placed, run_cells
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.roles import LLM_ROLES
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Reproduction:
    """The planned cells of some tables. Making one refuses bad input."""

    def __init__(self, names: Sequence[str], choices: Choices, will_call: bool) -> None:
        ids = dict.fromkeys(id_ for name in names for id_ in (table_ids() if name == "all" else [name]))
        layouts = [lay_out(read_table(id_), choices) for id_ in ids]
        _check_choices(choices, list(ids), layouts)
        self._settings: Settings = make_settings(None, choices.options)
        with Workspace(self._settings) as workspace:
            planner = SlotPlanner(Planner(workspace, will_call))
            self._plans = [
                (layout, [planner.plan(slot, layout.setup.retired) for slot in layout.slots])
                for layout in layouts
                if layout.slots
            ]
        self._cells = list(planner.cells.values())
        self._planned: list[Planned] = [planned for _, plan in self._plans for planned in plan]
        if all(planned.reason for planned in self._planned):
            raise InputError(f"No cell can run. {self._planned[0].reason}")

    @property
    def reasons_not_to_run(self) -> list[str]:
        return list(dict.fromkeys(planned.reason for planned in self._planned if planned.reason))

    def forecast(self) -> list[Forecast]:
        with Workspace(self._settings) as workspace:
            forecasts = [forecast for cell in self._cells for forecast in forecast_cell(cell, workspace)]
            for cell in self._audited():
                work = audit_work(cell, context := cell.context(workspace))
                forecasts.append(Forecast(cell, "audit", [work], {work.model: context.models.price(work.model)}))
        return forecasts

    def run(self, folder: Path, ratings: Ratings) -> list[PaperTable]:
        with open_run(folder, self._settings) as workspace:
            cells = dict(zip((cell.id for cell in self._cells), placed(self._cells, folder), strict=True))
            attempts = run_cells(list(cells.values()), folder, workspace)
            stored = dict(zip(cells, attempts, strict=True))
            finished = [cell for cell in self._audited() if stored[cell.id].result.status == "ok"]
            audits = {cell.id: audit(cells[cell.id], folder, workspace) for cell in finished}
        if questions := [question for found_audit in audits.values() for question in found_audit.questions]:
            log.info("Human raters can fill in %s; score their copies with --ratings.", write_sheet(questions, folder))
        if strange := ratings.keys() - {question.id for question in questions}:
            log.warning("%d rated questions are not among this run's, and are left out.", len(strange))
        tables = _tables(self._plans, Outcomes(stored, audits, ratings))
        for table in tables:
            _write(table, folder)
        return tables

    def read(self, folder: Path) -> list[PaperTable]:
        """The tables from whatever the folder holds, fresh or not."""
        by_folder = {cell.folder.name: cell for cell in read_cells(folder)}
        pairs = zip(self._cells, placed(self._cells, unpacked(folder)), strict=True)
        # Another copy of the data finds the cells under their plain ids.
        stored = {cell.id: found for cell, there in pairs if (found := by_folder.get(there.id, by_folder.get(cell.id)))}

        def as_stored(planned: Planned) -> Planned:
            if planned.cells and planned.slot.to_run.figure in AUDIT_METRICS:
                return replace(planned, reason="Annotation trials and ratings are made by a run, and not stored.")
            if any(cell.id not in stored for cell in planned.cells):
                return replace(planned, reason="The run folder lacks these cells.")
            return planned

        plans = [(layout, list(map(as_stored, plan))) for layout, plan in self._plans]
        tables = _tables(plans, Outcomes(stored, {}, {}))
        for table in tables:
            # Only the file that a run wrote has its annotation trials and ratings.
            if not any(slot.to_run.figure in AUDIT_METRICS for slot in table.layout.slots):
                _write(table, folder)
        return tables

    def _audited(self) -> list[Cell]:
        asking = [planned for planned in self._planned if planned.slot.to_run.figure in AUDIT_METRICS]
        return list({cell.id: cell for planned in asking for cell in planned.cells}.values())


def _tables(plans: Sequence[tuple[Layout, list[Planned]]], outcomes: Outcomes) -> list[PaperTable]:
    return [PaperTable(layout, [measure(planned, outcomes) for planned in plan]) for layout, plan in plans]


def _write(table: PaperTable, folder: Path) -> None:
    write_text(folder / f"{table.layout.spec.id}.md", table_page(table))
    if table.layout.spec.plot:
        write_text(folder / f"{table.layout.spec.id}.svg", table.plot())
        log.info("The plot is in %s.svg", folder / table.layout.spec.id)


def _check_choices(choices: Choices, ids: Sequence[str], layouts: Sequence[Layout]) -> None:
    whole = Choices(choices.scale, add_methods=choices.add_methods)
    slots = [slot for id_ in ids for slot in lay_out(read_table(id_), whole).slots]
    methods = {slot.to_run.method for slot in slots if slot.to_run.method}
    settings = [to_run.options | to_run.params for slot in slots for to_run in (slot.to_run, slot.in_paper)]
    models = {given[name] for given in settings for name in (*LLM_ROLES, "embedder", "backbone") if name in given}
    priced = [text.rpartition("=")[0] for text in choices.options.get("price", ())]
    if not all(priced):
        raise InputError("Tables use several models, so name the one: --price PROVIDER:MODEL=IN,OUT.")
    if unplaced := set(choices.add_methods) - methods:
        raise InputError(f"These tables compare no methods, so {min(unplaced)} has no place. Try structcbm-2.")
    for kind, given, known in (
        ("method in these tables", [*choices.only, *choices.skip, *choices.params], methods),
        (
            "data set in these tables",
            choices.datasets,
            {slot.to_run.dataset for slot in slots if slot.to_run.dataset},
        ),
        ("model in --replace", choices.replace, models),
        ("model in --price", priced, models | set(choices.replace.values())),
    ):
        for name in given:
            if name not in known:
                raise unknown_name(kind, name, known)
    if not any(layout.slots for layout in layouts):
        raise InputError("--only, --skip and -d leave nothing of these tables. Leave one of them out.")
