"""Turn slots into cells. What cannot run here gets a reason, and the rest go on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from cbmbench.data.dataset import Dataset, find_config
from cbmbench.errors import InputError
from cbmbench.papers.layout import Slot, default_params, needs_cells
from cbmbench.runner.cell import Cell, cell_id, listed_id, with_concept_labels
from cbmbench.runner.plan import Planner
from cbmbench.workspace.experiment import expand, make_settings
from cbmbench.workspace.roles import LLM_ROLES
from cbmbench.workspace.settings import Settings


@dataclass(frozen=True)
class Planned:
    """`ids` are those of its cells, and `cells` those that are to run. `reason` says why the slot is not run."""

    slot: Slot
    dataset: Dataset | None = None
    cells: Sequence[Cell] = field(default_factory=list)
    reason: str | None = None
    ids: Sequence[str] = ()


class SlotPlanner:
    """Tables share cells, so each is planned once."""

    def __init__(self, planner: Planner) -> None:
        self.cells: dict[str, Cell] = {}
        self._planner = planner
        self._unavailable: dict[str, str] = {}
        self._found: dict[str, list[Cell] | str] = {}

    def plan(self, slot: Slot, retired: Mapping[str, date]) -> Planned:
        if slot.skipped or slot.to_run.says or (name := slot.to_run.dataset) is None:
            return Planned(slot, reason=slot.skipped)
        settings = slot_settings(slot)
        expand(settings)  # a wrong parameter is the user's to mend
        try:
            if name in self._unavailable:
                return Planned(slot, reason=self._unavailable[name])
            dataset = self._planner.dataset(find_config(name), settings)
        except InputError as error:
            return Planned(slot, reason=self._unavailable.setdefault(name, str(error)))
        if not needs_cells(slot.to_run):
            return Planned(slot, dataset)
        if (key := repr(settings)) not in self._found:
            try:
                self._found[key] = self._cells(dataset, settings, retired)
            except InputError as error:
                self._found[key] = str(error.__cause__ or error)
        found = self._found[key]
        return (
            Planned(slot, dataset, reason=found)
            if isinstance(found, str)
            else Planned(slot, dataset, found, ids=[cell.id for cell in found])
        )

    def stored(self, slot: Slot) -> Planned:
        """For a slot that is only read. Its data set, which the notes describe, is loaded only from a folder."""
        planned = stored_plan(slot)
        if planned.ids and (settings := slot_settings(slot)).data_dir:
            with suppress(InputError):
                return replace(planned, dataset=self._planner.dataset(find_config(str(slot.to_run.dataset)), settings))
        return planned

    def _cells(self, dataset: Dataset, settings: Settings, retired: Mapping[str, date]) -> list[Cell]:
        cells = self._planner.cells_on(dataset, settings)
        # With `concept_labels`, a slot shows only the variant that learns from them.
        cells = [cell for cell in cells if cell.sample.task.concept_labels] or cells
        # A black box runs although the table's LLM has no key.
        if cells[0].required_roles & set(LLM_ROLES):
            if not settings.replay and retired.get(llm := settings.llm, date.max) <= date.today():
                raise InputError(f"{llm} is retired. Choose a stand-in with --llm, or --replace {llm}=PROVIDER:MODEL.")
            self._planner.workspace.models(settings).check(self._planner.will_call)
        variants = list(dict.fromkeys(cell.variant.name for cell in cells))
        return [
            self.cells.setdefault(cell.id, cell)
            for cell in sorted(cells, key=lambda cell: variants.index(cell.variant.name))
        ]


def stored_plan(slot: Slot) -> Planned:
    """For a slot that is only read, which needs no model and no data."""
    if slot.skipped or not slot.to_run.dataset or not needs_cells(slot.to_run):
        return Planned(slot, reason=slot.skipped)
    settings, ids = slot_settings(slot), []
    for variant, seed in product(expand(settings), settings.seeds):
        plain = cell_id(variant, slot.to_run.dataset, seed, settings)
        listed = with_concept_labels(variant) if settings.concept_labels else variant
        ids.append(listed_id(plain, Path(settings.concepts).name, listed) if settings.concepts else plain)
    return Planned(slot, ids=ids)


def slot_settings(slot: Slot) -> Settings:
    options = dict(slot.to_run.options)
    used = {options.get(role) for role in LLM_ROLES}
    options["price"] = [text for text in options.get("price", ()) if text.rpartition("=")[0] in used]
    if not any(str(model).startswith("compatible:") for model in used):
        options["base_url"] = None
    if all(str(model or "local:").startswith("local:") for model in used):
        options["reasoning_effort"] = None
    return make_settings(None, options | {"methods": list(_entries(slot)), "datasets": [slot.to_run.dataset]})


def _entries(slot: Slot) -> Iterator[dict[str, Any]]:
    """Defaults are left out, so that two tables that mean the same cell name it alike."""
    to_run, defaults = slot.to_run, default_params(slot.to_run.method)
    for numbers in product(*map(range, to_run.repeat.values())) if to_run.method else ():
        params = to_run.params | dict(zip(to_run.repeat, numbers, strict=True))
        explicit = {name: value for name, value in params.items() if (name, value) not in defaults.items()}
        yield {"method": to_run.method, "params": explicit}
