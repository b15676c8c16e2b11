"""Run the cells of some tables into one folder, or forecast them."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import Context
from dataclasses import replace
from pathlib import Path

from cbmbench.errors import InputError, ModelGoneError, unknown_name
from cbmbench.files import write_text
from cbmbench.papers.audit import Ratings, audit, audit_work, write_sheet
from cbmbench.papers.catalogue import table_ids
from cbmbench.papers.layout import Choices, Layout, Slot, kind_of, lay_out, short_name
from cbmbench.papers.measure import AUDIT_METRICS, Outcomes, measure
from cbmbench.papers.page import table_page
from cbmbench.papers.plan import Planned, SlotPlanner
from cbmbench.papers.spec import read_table
from cbmbench.papers.table import PaperTable
from cbmbench.results.bundles import SHIPPED_NAME, unpacked
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.schema import result_files
from cbmbench.runner.cell import Cell
from cbmbench.runner.estimate import Forecast, forecast_cell, with_what_is_left
from cbmbench.runner.plan import Planner
from cbmbench.runner.run import open_run, placed, run_cells
from cbmbench.runner.typical import whole_use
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

            def plan(slot: Slot, layout: Layout) -> Planned:
                is_read = choices.is_stored and slot.to_run.method not in (None, *choices.add_methods)
                return (
                    planner.stored(slot)
                    if is_read and kind_of(slot.to_run)[0] != "data"
                    else planner.plan(slot, layout.setup.retired)
                )

            self._plans = [
                (layout, [plan(slot, layout) for slot in layout.slots]) for layout in layouts if layout.slots
            ]
        # Cells with the same rows run together, and so share what is in memory.
        self._cells = sorted(planner.cells.values(), key=lambda cell: (cell.dataset.name, cell.seed))
        self._planned: list[Planned] = [planned for _, plan in self._plans for planned in plan]
        if all(planned.reason for planned in self._planned):
            raise InputError(f"No cell can run. {self._planned[0].reason}")

    @property
    def reasons_not_to_run(self) -> Counter[str]:
        """With the number of figures that each costs."""
        return Counter(planned.reason for planned in self._planned if planned.reason)

    def forecast(self) -> list[Forecast]:
        with Workspace(self._settings) as workspace:
            forecasts = [forecast for cell in self._cells for forecast in forecast_cell(cell, workspace)]
            for cell in self._audited():
                work = audit_work(cell, context := cell.context(workspace))
                prices = {work.model: context.models.price(work.model)}
                forecasts.append(
                    Forecast(cell, "audit", [work], prices, typical=whole_use([work]), typical_works=[work])
                )
            return with_what_is_left(forecasts, workspace)

    def run(self, folder: Path, ratings: Ratings) -> list[PaperTable]:
        with open_run(folder, self._settings) as workspace:
            stored, gone = self._run_cells(folder, workspace)
            finished = [
                cell
                for cell in placed(self._audited(), folder)
                if cell.id in {c.result.cell for c in stored.values() if c.result.status == "ok"}
            ]
            by_place = {attempt.result.cell: name for name, attempt in stored.items()}
            audits = {by_place[cell.id]: audit(cell, folder, workspace) for cell in finished}
        if questions := [question for found_audit in audits.values() for question in found_audit.questions]:
            log.info("Human raters can fill in %s; score their copies with --ratings.", write_sheet(questions, folder))
        if strange := ratings.keys() - {question.id for question in questions}:
            log.warning("%d rated questions are not among this run's, and are left out.", len(strange))
        tables = self._tables(Outcomes(stored, audits, ratings), gone)
        for table in tables:
            _write(table, folder)
        return tables

    def read(self, folder: Path, with_shipped: bool) -> list[PaperTable]:
        """The tables from the cells that the folder holds, fresh or not, and perhaps those that come with cbmbench.

        Only added methods are run.
        """
        wanted = {name for planned in self._planned for name in planned.ids}
        stored: dict[str, StoredCell] = {}
        for source in (folder, Path(SHIPPED_NAME)) if with_shipped else (folder,):
            if names := sorted(
                (wanted - stored.keys()) & {file.parent.name for file in result_files(unpacked(source))}
            ):
                stored |= {cell.folder.name: cell for cell in read_cells(source, names)}
        gone: dict[str, str] = {}
        if self._cells:
            with open_run(folder, self._settings) as workspace:
                attempts, gone = self._run_cells(folder, workspace)
            stored |= attempts
        tables = self._tables(Outcomes(stored, {}, {}), gone)
        for table in tables:
            # Only the file that a run wrote has its annotation trials and ratings.
            if folder.is_dir() and not any(slot.to_run.figure in AUDIT_METRICS for slot in table.layout.slots):
                _write(table, folder)
        return tables

    def _run_cells(self, folder: Path, workspace: Workspace) -> tuple[dict[str, StoredCell], dict[str, str]]:
        """Each cell's last attempt, and the cause for each whose model is gone. Both are by the cell's plain id."""
        by_models: dict[frozenset[str], dict[str, Cell]] = {}
        for cell, there in zip(self._cells, placed(self._cells, folder), strict=True):
            models = {cell.settings.model_for(role) for role in cell.required_roles & set(LLM_ROLES)}
            by_models.setdefault(frozenset(name for name in models if not name.startswith("local:")), {})[cell.id] = (
                there
            )
        stored, gone = dict[str, StoredCell](), dict[str, str]()
        for cells in by_models.values():
            try:
                stored |= zip(cells, run_cells(list(cells.values()), folder, workspace), strict=True)
            except ModelGoneError as error:
                log.warning("Not run: %s", error)
                gone |= dict.fromkeys(cells, str(error))
        return stored, gone

    def _tables(self, outcomes: Outcomes, gone: Mapping[str, str]) -> list[PaperTable]:
        def as_found(planned: Planned) -> Planned:
            if missing := [name for name in planned.ids if name not in outcomes.cells]:
                return replace(planned, reason=gone.get(missing[0], "These cells are not stored."))
            if planned.slot.to_run.figure in AUDIT_METRICS and not outcomes.audits and not planned.cells:
                return replace(
                    planned, reason=planned.reason or "Annotation trials and ratings are made by a run, and not stored."
                )
            return planned

        return [
            PaperTable(layout, [measure(as_found(planned), outcomes) for planned in plan])
            for layout, plan in self._plans
        ]

    def _audited(self) -> list[Cell]:
        asking = [planned for planned in self._planned if planned.slot.to_run.figure in AUDIT_METRICS]
        return list({cell.id: cell for planned in asking for cell in planned.cells}.values())


def _write(table: PaperTable, folder: Path) -> None:
    write_text(folder / f"{table.layout.spec.id}.md", Context().run(table_page, table))  # whatever the terminal's width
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
        ("model in --replace", choices.replace, models | set(map(short_name, models))),
        ("model in --price", priced, models | {*choices.replace.values(), *filter(None, [choices.llm])}),
    ):
        for name in given:
            if name not in known:
                raise unknown_name(kind, name, known)
    if not any(layout.slots for layout in layouts):
        raise InputError("--only, --skip and -d leave nothing of these tables. Leave one of them out.")
