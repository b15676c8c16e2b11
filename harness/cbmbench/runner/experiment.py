"""Turn an experiment file and options into settings, data set configs and named parameter sets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from cbmbench import plugins
from cbmbench.api.method import Method, Params
from cbmbench.data.dataset import DatasetConfig, find_config, is_data_file
from cbmbench.errors import InputError, invalid, unambiguous, unknown_name
from cbmbench.files import content_digest, read_yaml
from cbmbench.runner.settings import MethodEntry, Settings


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


def make_settings(experiment: Path | None, options: Mapping[str, Any]) -> Settings:
    """Options win over the file, except that `set` adds to it. None stands for an option not given."""
    given = {name: value for name, value in options.items() if value is not None}
    settings = _validated(given, "Options")
    if experiment is None:
        return settings
    keys = ((str(name).replace("-", "_"), value) for name, value in read_yaml(experiment).items())
    content = unambiguous(keys, str(experiment))
    from_file = _anchored(_validated(content, str(experiment)), experiment.parent)
    overrides = {name: getattr(settings, name) for name in given} | {"set": from_file.set + settings.set}
    return from_file.model_copy(update=overrides)


def _validated(values: Mapping[str, Any], subject: str) -> Settings:
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        in_entry = any(len(found["loc"]) > 2 and found["type"] == "extra_forbidden" for found in error.errors())
        raise invalid(subject, error, (MethodEntry if in_entry else Settings).model_fields) from None
    unambiguous(((f"{target}.{name}", value) for target, name, value in map(parse_override, settings.set)), "--set")
    return settings


def _anchored(settings: Settings, folder: Path) -> Settings:
    """Paths in a file are relative to the file."""

    def anchor(value: Any) -> Any:
        return folder / Path(value).expanduser() if isinstance(value, str | Path) else value

    def anchor_entry(entry: MethodEntry) -> MethodEntry:
        paths = path_parameters(method_class(entry.method).params_type)
        params = {name: anchor(value) if name in paths else value for name, value in entry.params.items()}
        grid = {name: list(map(anchor, values)) if name in paths else values for name, values in entry.grid.items()}
        return entry.model_copy(update={"params": params, "grid": grid})

    return settings.model_copy(
        update={
            name: anchor(getattr(settings, name)) for name in ("data_dir", "test_file", "rows_from", "out", "cache_dir")
        }
        | {"datasets": [anchor(name) if Path(name).suffix else name for name in settings.datasets]}
        | {"concepts": anchor(settings.concepts) if isinstance(settings.concepts, Path) else settings.concepts}
        | {"methods": [anchor_entry(entry) for entry in settings.methods]}
    )


def configs_of(settings: Settings) -> list[DatasetConfig]:
    options = {"text_column", "label_column", "encoding", "no_header"}
    reading = settings.model_dump(include=options, exclude_defaults=True)
    files = [name for name in settings.datasets if is_data_file(name)]
    if reading and not files:
        flag = next(iter(reading)).replace("_", "-")
        raise InputError(f"--{flag} goes with a data file, as in -d tickets.csv. A YAML config has a key for it.")
    if settings.test_file and len(files) != 1:
        raise InputError("--test-file goes with exactly one data file, as in -d train.csv --test-file test.csv.")
    configs: dict[str, DatasetConfig] = {}
    for name in settings.datasets:
        config = find_config(name)
        if name in files:
            test = {"test": settings.test_file} if settings.test_file else {}
            config = config.model_copy(update=reading | {"files": config.files | test})
        if configs.setdefault(config.name, config) != config:
            raise InputError(f"Two data sets are called '{config.name}'. Rename one file, or set name in its config.")
    return list(configs.values())
