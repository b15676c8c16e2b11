"""Expand method entries, `--set` and grids into named, validated parameter sets."""

import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from cbmbench import plugins
from cbmbench.contract.method import Method, Params
from cbmbench.errors import InputError, invalid, unknown_name
from cbmbench.runs.settings import MethodEntry, Settings
from cbmbench.storage import content_digest


@dataclass(frozen=True)
class Variant:
    method: str
    name: str
    params: Params

    def create(self) -> Method[Any]:
        return method_class(self.method)(self.params)

    @property
    def portable_params(self) -> dict[str, Any]:
        return portable(self.params)

    @property
    def file_contents(self) -> dict[str, str]:
        return {name: content_digest(value) for name, value in self.params if isinstance(value, Path)}


def method_class(name: str) -> type[Method[Any]]:
    return plugins.load_class("method", name, Method)


def path_parameters(params_type: type[Params]) -> set[str]:
    fields = params_type.model_fields
    return {name for name, field in fields.items() if Path in (field.annotation, *get_args(field.annotation))}


def portable(params: Params) -> dict[str, Any]:
    """JSON in which a file is known by its name alone."""
    return params.model_dump(mode="json") | {name: value.name for name, value in params if isinstance(value, Path)}


def expand(settings: Settings) -> list[Variant]:
    overrides = list(map(parse_override, settings.set))
    known = {entry.method for entry in settings.methods} | {entry.label for entry in settings.methods if entry.label}
    for target, _, _ in overrides:
        if target not in known:
            raise unknown_name("method in --set", target, known)
    variants: dict[str, Variant] = {}
    for entry in settings.methods:
        fixed = {name: value for target, name, value in overrides if target in (entry.method, entry.label)}
        grid = {name: values for name, values in entry.grid.items() if name not in fixed}
        for values in product(*grid.values()):
            varied = dict(zip(grid, values, strict=True)) | fixed
            variant = _variant(entry, entry.params | varied, varied)
            if variants.setdefault(variant.name, variant) != variant:
                raise InputError(f"Two different entries are both called '{variant.name}'. Give each its own label.")
    return list(variants.values())


def _variant(entry: MethodEntry, explicit: dict[str, Any], varied: dict[str, Any]) -> Variant:
    params_type = method_class(entry.method).params_type
    try:
        params = params_type.model_validate(explicit)
    except ValidationError as error:
        raise invalid(entry.method, error, params_type.model_fields, "parameter") from None
    for name, value in params:
        if isinstance(value, Path) and not value.exists():
            raise InputError(f"{entry.method}.{name}: {value} does not exist. Check the path.")
    values = portable(params)
    shown = ",".join(f"{name}={_shown(values[name])}" for name in sorted(varied if entry.label else explicit))
    return Variant(entry.method, (entry.label or entry.method) + (f"[{shown}]" if shown else ""), params)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_override(text: str) -> tuple[str, str, Any]:
    place, equals, value = text.partition("=")
    target, _, name = place.strip().rpartition(".")
    if not (target and name and equals):
        raise InputError(f"--set takes METHOD.PARAM=VALUE, such as structcbm.alpha=0.5; not '{text}'.")
    # Any other value stays text, and the parameter's type says how to read it.
    if value.lower() in ("null", "none"):
        return target, name, None
    try:
        return target, name, json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError:
        raise InputError(f'--set {place}: write a list as JSON, such as ["a", "b"].') from None
