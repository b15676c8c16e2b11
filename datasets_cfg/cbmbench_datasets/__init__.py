"""The built-in data sets: one YAML file each."""

from collections.abc import Callable
from pathlib import Path

from cbmbench import hookimpl


@hookimpl
def register_datasets(register: Callable[..., None]) -> None:
    for config in Path(__file__).parent.glob("*.yaml"):
        # The first line is a comment, so that listing needs no YAML parser.
        summary = config.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        register(config.stem, config, summary)
