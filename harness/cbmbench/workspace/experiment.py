"""Turn an experiment file and options into settings, data set configs and named parameter sets."""

import json
from collections.abc import Mapping, Sequence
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
from cbmbench.formats import shown_value
from cbmbench.workspace.fingerprint import source_digest
from cbmbench.workspace.settings import MethodEntry, Settings
from cbmbench.workspace.user_methods import UserCode, check_modules_differ, method_class, method_name, user_code


@dataclass(frozen=True)
class Variant:
    method: str
    name: str
    params: Params
    type: type[Method[Any]]
    code: UserCode | None = None

    def create(self) -> Method[Any]:
        return self.type(self.params)

    @property
    def source(self) -> str:
        return self.code.source if self.code else source_digest(self.type.__module__)

    @property
    def files(self) -> list[Path]:
        given = [value for _, value in self.params if isinstance(value, Path)]
        return given + ([self.code.file] if self.code and self.code.file else [])

    @property
    def portable_params(self) -> dict[str, Any]:
        return portable(self.params)

    @property
    def file_contents(self) -> dict[str, str]:
        contents = {name: content_digest(value) for name, value in self.params if isinstance(value, Path)}
        return contents | ({"method file": self.code.source} if self.code and self.code.file else {})


def path_parameters(params_type: type[Params]) -> set[str]:
    fields = params_type.model_fields
    return {name for name, field in fields.items() if Path in (field.annotation, *get_args(field.annotation))}


def portable(params: Params) -> dict[str, Any]:
    """JSON in which a file is known by its name alone."""
    return params.model_dump(mode="json") | {name: value.name for name, value in params if isinstance(value, Path)}


def expand(settings: Settings, dataset: str = "") -> list[Variant]:
    """A variant has the same name on every data set, whatever parameters it has there."""
    overrides = list(map(parse_override, settings.set))
    known = {name for entry in settings.methods for name in _names(entry)}
    for target, _, _ in overrides:
        if target not in known:
            raise unknown_name("method in --set", target, known)
    variants: dict[str, Variant] = {}
    for entry in settings.methods:
        fixed = {name: value for target, name, value in overrides if target in _names(entry)}
        grid = {name: values for name, values in entry.grid.items() if name not in fixed}
        for values in product(*grid.values()):
            varied = dict(zip(grid, values, strict=True)) | fixed
            variant = _variant(entry, entry.params | entry.per_dataset.get(dataset, {}) | varied, varied)
            if variants.setdefault(variant.name, variant) != variant:
                raise InputError(f"Two different entries are both called '{variant.name}'. Give each its own label.")
    check_modules_differ(variant.code for variant in variants.values() if variant.code)
    return list(variants.values())


def _names(entry: MethodEntry) -> set[str]:
    return {name for name in (entry.method, method_name(entry.method), entry.label) if isinstance(name, str)}


def _variant(entry: MethodEntry, explicit: dict[str, Any], varied: dict[str, Any]) -> Variant:
    method, method_type = method_name(entry.method), method_class(entry.method)
    params_type = method_type.params_type
    try:
        params = params_type.model_validate(explicit)
    except ValidationError as error:
        raise invalid(method, error, params_type.model_fields, "parameter") from None
    for name, value in params:
        if isinstance(value, Path) and not value.exists():
            raise InputError(f"{method}.{name}: {value} does not exist. Check the path.")
    values = portable(params)
    shared = [name for name in entry.params if not any(name in given for given in entry.per_dataset.values())]
    shown = ",".join(
        f"{name}={shown_value(values[name])}" for name in sorted({*varied, *(() if entry.label else shared)})
    )
    name = (entry.label or method) + (f"[{shown}]" if shown else "")
    return Variant(method, name, params, method_type, user_code(entry.method))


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


def make_settings(experiment: Path | None, options: Mapping[str, Any], kind: type[Settings] = Settings) -> Settings:
    """Options win over the file, except that `set` adds to it. None stands for an option not given."""
    given = {name: value for name, value in options.items() if value is not None}
    settings = _validated(given, "Options", kind)
    if (
        any(not isinstance(entry.method, str) or plugins.in_file(entry.method) for entry in settings.methods)
        or experiment
    ):
        source_digest.cache_clear()  # a user's code may have been edited since this process last ran it
    _check_data_set_names(settings, settings.datasets)
    if experiment is None:
        return settings
    keys = ((str(name).replace("-", "_"), value) for name, value in read_yaml(experiment).items())
    content = unambiguous(keys, str(experiment))
    from_file = _anchored(_validated(content, str(experiment), kind), experiment.parent)
    _check_data_set_names(from_file, [*from_file.datasets, *settings.datasets])
    overrides = {name: getattr(settings, name) for name in given} | {"set": from_file.set + settings.set}
    return from_file.model_copy(update=overrides)


def _check_data_set_names(settings: Settings, datasets: Sequence[str | Path]) -> None:
    if used := {name for entry in settings.methods for name in entry.per_dataset}:
        known = {offer.name for offer in plugins.offers("data set")} | {find_config(name).name for name in datasets}
        if unknown := sorted(used - known):
            raise unknown_name("data set in per_dataset", unknown[0], known)


def _validated(values: Mapping[str, Any], subject: str, kind: type[Settings]) -> Settings:
    try:
        settings = kind.model_validate(values)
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
        place = plugins.in_file(entry.method)
        method = f"{anchor(place[0])}:{place[1]}" if place else entry.method
        paths = path_parameters(method_class(method).params_type)

        def anchored(params: dict[str, Any]) -> dict[str, Any]:
            return {name: anchor(value) if name in paths else value for name, value in params.items()}

        grid = {name: list(map(anchor, values)) if name in paths else values for name, values in entry.grid.items()}
        per_dataset = {name: anchored(params) for name, params in entry.per_dataset.items()}
        return entry.model_copy(
            update={"method": method, "params": anchored(entry.params), "grid": grid, "per_dataset": per_dataset}
        )

    return settings.model_copy(
        update={name: anchor(value) for name, value in settings if isinstance(value, Path)}
        | {"datasets": [anchor(name) if Path(name).suffix else name for name in settings.datasets]}
        | {"methods": [anchor_entry(entry) for entry in settings.methods]}
    )


def configs_of(settings: Settings) -> list[DatasetConfig]:
    reading = settings.model_dump(include=settings.shaping("reading"), exclude_defaults=True)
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
