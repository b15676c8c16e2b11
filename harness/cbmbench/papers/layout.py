"""Lay a table out as slots, each saying what must run for it at the chosen scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from cbmbench.formats import NOT_APPLICABLE
from cbmbench.models.runtime import has_native_int8
from cbmbench.papers.spec import Heading, Rule, Scale, Setup, TableSpec, read_setup
from cbmbench.workspace.roles import LLM_ROLES
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.user_methods import method_class

Headings = tuple[Heading, ...]


@dataclass(frozen=True)
class Choices:
    """What the user asked of the tables. `options` are those of a run, and win over a scale's."""

    scale: str
    replace: Mapping[str, str] = field(default_factory=dict)
    add_methods: Sequence[str] = ()
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    datasets: Sequence[str] = ()
    params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    llm: str | None = None  # in place of every LLM, annotator and judge of the papers
    is_stored: bool = False  # only the `add_methods` run, and only they get the `llm` and the `options`

    def keeps(self, to_run: Heading) -> bool:
        wanted = not self.only or to_run.method in (None, *self.only, *self.add_methods)
        on_data = not self.datasets or to_run.dataset in (None, *self.datasets)
        return wanted and on_data and to_run.method not in self.skip


@dataclass(frozen=True)
class Slot:
    """One figure. `to_run` is what runs for it, and `in_paper` what the paper ran."""

    row: Headings
    column: Headings
    to_run: Heading
    in_paper: Heading
    published: str | None
    skipped: str | None

    def setting(self, name: str) -> Any:
        return setting_of(self.to_run, name)


@dataclass(frozen=True)
class Layout:
    spec: TableSpec
    setup: Setup
    scale: str
    slots: list[Slot]


def setting_of(to_run: Heading, name: str) -> Any:
    """A parameter or an option, given or by default."""
    if name in Settings.model_fields:
        return to_run.options.get(name, Settings.model_fields[name].default)
    return (default_params(to_run.method) | to_run.params).get(name)


def default_params(method: str | None) -> dict[str, Any]:
    fields = method_class(method).params_type.model_fields if method else {}
    return {name: field.default for name, field in fields.items()}


def lay_out(spec: TableSpec, choices: Choices) -> Layout:
    setup = read_setup(spec.paper)
    scale = setup.scales.get(choices.scale, Scale())
    places = product(product(*map(_numbered, spec.rows)), product(*map(_numbered, spec.columns)))
    published = dict(zip(places, spec.published.split(), strict=True)) if spec.published else {}
    rows, columns = ([_with_added(level, choices) for level in side] for side in (spec.rows, spec.columns))
    slots = []
    for place in product(product(*map(_numbered, rows)), product(*map(_numbered, columns))):
        row = tuple(level[at] for level, at in zip(rows, place[0], strict=True))
        column = tuple(level[at] for level, at in zip(columns, place[1], strict=True))
        asked = spec.every
        for heading in (*row, *column):
            asked = asked.with_(heading)
        if asked.datasets and asked.dataset not in asked.datasets:
            asked = asked.model_copy(update={"says": NOT_APPLICABLE})
        if choices.keeps(asked):
            in_paper = _ruled(asked, setup.rules)[0].with_(asked)
            to_run, skipped = _at_scale(in_paper, scale, choices)
            figure = published.get(place, "-")
            slots.append(Slot(row, column, to_run, in_paper, None if figure == "-" else figure, skipped))
    return Layout(spec, setup, choices.scale, slots)


def _numbered(level: Sequence[Heading]) -> range:
    return range(len(level))


def _with_added(level: list[Heading], choices: Choices) -> list[Heading]:
    """A user's method joins the level that lists methods."""
    if not all(heading.method for heading in level):
        return level
    return level + [Heading(name=method, method=method) for method in choices.add_methods]


def _ruled(to_run: Heading, rules: Sequence[Rule]) -> tuple[Heading, str | None]:
    def value(name: str) -> Any:
        return getattr(before, name) if name in Heading.model_fields else setting_of(before, name)

    before, skipped = to_run, None
    for rule in rules:
        if all(value(name) in values for name, values in rule.when.items()):
            to_run, skipped = to_run.with_(Heading(params=rule.params, options=rule.options)), rule.skip or skipped
    return to_run, skipped


def _at_scale(in_paper: Heading, scale: Scale, choices: Choices) -> tuple[Heading, str | None]:
    to_run, skipped = _ruled(in_paper, scale.rules)
    if choices.is_stored and to_run.method not in choices.add_methods and choices.add_methods:
        choices = replace(choices, llm=None, options={"data_dir": choices.options.get("data_dir")})

    def replaced(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: swapped(value) if isinstance(value, str) else value for name, value in values.items()}

    def swapped(model: str) -> str:
        """The user may name the paper's model, or the one that the scale puts in its place, in full or as tables do."""
        scaled = scale.replace.get(model, model)
        names = (name for whole in (model, scaled) for name in (whole, short_name(whole)))
        return next((choices.replace[name] for name in names if name in choices.replace), scaled)

    known = default_params(to_run.method)
    params = {name: value for name, value in replaced(to_run.params).items() if name in known}
    params |= choices.params.get(to_run.method or "", {})
    options = replaced(to_run.options)
    if choices.llm:  # a scale's own small annotator and judge stay
        options |= {
            role: choices.llm
            for role in LLM_ROLES
            if role == "llm" or to_run.options.get(role, "") == in_paper.options.get(role)
        }
    if options.get("precision") == "int8" and not _can_take_int8(choices.options):
        options["precision"] = "auto"
    return to_run.model_copy(update={"params": params, "options": options | dict(choices.options)}), skipped


def _can_take_int8(options: Mapping[str, Any]) -> bool:
    """A replay runs no language model, so any machine can."""
    device = options.get("device", "auto")
    return bool(options.get("replay")) or has_native_int8("cpu" if device == "auto" else device)


def short_name(model: str) -> str:
    return model.split(":")[-1].split("/")[-1]


def kind_of(to_run: Heading) -> tuple[str, str]:
    kind, _, detail = (to_run.figure or "").partition(":")
    return kind, detail


def needs_cells(to_run: Heading) -> bool:
    return to_run.says is None and kind_of(to_run)[0] not in ("trait", "not", "data")
