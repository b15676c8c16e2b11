"""The hooks that a plugin can implement."""

from collections.abc import Callable

import pluggy

hookspec = pluggy.HookspecMarker("cbmbench")
hookimpl = pluggy.HookimplMarker("cbmbench")


@hookspec
def register_methods(register: Callable[..., None]) -> None:
    """Call `register(name, "package.module:Class", summary="")` for each `Method`."""


@hookspec
def register_datasets(register: Callable[..., None]) -> None:
    """Call `register(name, path_of_yaml_config, summary="")` for each data set."""


@hookspec
def register_llm_providers(register: Callable[..., None]) -> None:
    """Call `register(name, "package.module:Class", summary="")` for each `Provider`."""


@hookspec
def register_metrics(register: Callable[..., None]) -> None:
    """Call `register(name, "package.module:function", summary="")` for each function of a `ScoredCell`."""


@hookspec
def register_tables(register: Callable[..., None]) -> None:
    """Call `register(name, "package.module:function", summary="")` for each function of the frame of cells."""
