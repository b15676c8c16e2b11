"""Turn an experiment file and options into settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cbmbench.errors import invalid, unambiguous
from cbmbench.runs.settings import MethodEntry, Settings
from cbmbench.runs.variants import method_class, parse_override, path_parameters
from cbmbench.storage import read_yaml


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
        | {"methods": [anchor_entry(entry) for entry in settings.methods]}
    )
