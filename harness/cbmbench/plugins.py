"""Find what the installed plugins offer, without importing any method, and load it or what a user's file holds."""

import logging
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

import pluggy

from cbmbench import hookspecs
from cbmbench.errors import InputError, unknown_name
from cbmbench.files import digest, read_text

log = logging.getLogger(__name__)

HOOKS = {
    "method": "register_methods",
    "data set": "register_datasets",
    "LLM provider": "register_llm_providers",
    "metric": "register_metrics",
    "layout": "register_tables",
}
FILE_MODULE_PREFIX = "cbmbench_file_"

_user_folders: dict[Path, str] = {}


@dataclass(frozen=True)
class Offer:
    name: str
    target: str
    summary: str
    plugin: str


@cache
def plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("cbmbench")
    manager.add_hookspecs(hookspecs)
    # pluggy's own loader gives up at the first broken plugin and skips duplicate names in silence.
    for entry in entry_points(group="cbmbench"):
        name = f"{entry.dist.name if entry.dist else entry.module}:{entry.name}"
        try:
            manager.register(entry.load(), name)
            manager.check_pending()
        except Exception as error:
            _warn_broken(name, error)
            if manager.has_plugin(name):
                manager.unregister(name=name)
    return manager


@cache
def offers(kind: str) -> list[Offer]:
    found: list[Offer] = []
    for hook in getattr(plugin_manager().hook, HOOKS[kind]).get_hookimpls():

        def register(name: str, target: object, summary: str = "", plugin: str = hook.plugin_name) -> None:
            found.append(Offer(name, str(target), summary, plugin))

        try:
            hook.function(register)
        except Exception as error:
            _warn_broken(hook.plugin_name, error)
    return sorted(found, key=lambda offer: offer.name)


def find(kind: str, name: str) -> Offer:
    matches = [offer for offer in offers(kind) if offer.name == name]
    if not matches:
        raise unknown_name(kind, name, {offer.name for offer in offers(kind)})
    if len(matches) > 1:
        plugins = " and ".join(offer.plugin for offer in matches)
        raise InputError(f"The {kind} '{name}' is offered by {plugins}. Uninstall or rename one of them.")
    return matches[0]


def load_class(kind: str, name: str, base: type, from_file: bool = False) -> Any:
    """The class that a plugin offers under that name. Give `from_file` only for a name that the user typed."""
    loaded = _load(kind, name) if from_file else _load_offer(kind, name)
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise InputError(f"The {kind} '{name}' must be a subclass of cbmbench.{base.__name__}.")
    return loaded


def load_function(kind: str, name: str) -> Callable[..., Any]:
    if not callable(loaded := _load(kind, name)):
        raise InputError(f"The {kind} '{name}' must be a function.")
    return loaded


def in_file(name: str) -> tuple[Path, str] | None:
    """The parts of "path/to/file.py:Name"; None for a registered name."""
    if name.endswith(".py"):
        raise InputError(f"Say what to take from {name}, as in {name}:Name.")
    file, _, member = name.rpartition(":")
    return (Path(file).expanduser(), member) if file.endswith(".py") else None


def _load(kind: str, name: str) -> Any:
    if place := in_file(name):
        module = _import_file(place[0])
        if not hasattr(module, place[1]):
            defined = [
                key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
            ]
            raise InputError(f"{place[0]}: {unknown_name(kind, place[1], defined)}")
        return getattr(module, place[1])
    return _load_offer(kind, name)


def _load_offer(kind: str, name: str) -> Any:
    offer = find(kind, name)
    try:
        return pkgutil.resolve_name(offer.target)
    except Exception as error:
        raise InputError(
            f"The {kind} '{name}' of {offer.plugin} cannot be loaded ({type(error).__name__}: {error}). "
            "Mend or reinstall that plugin."
        ) from None


def modules_in(folder: Path) -> dict[str, list[Path]]:
    """The source files of each module and package that can be imported from it."""
    packages = {file.parent.name: sorted(file.parent.rglob("*.py")) for file in folder.glob("*/__init__.py")}
    return {file.stem: [file] for file in folder.glob("*.py")} | packages


def _enter(folder: Path) -> str:
    """Make imports find this folder's modules as they are now, and not another user folder's. Returns their state."""
    modules = modules_in(folder)
    state = digest(
        {
            str(file): [file.stat().st_mtime_ns, file.stat().st_size]
            for files in modules.values()
            for file in files
            if file.exists()
        }
    )
    outdated = [other for other in _user_folders if other != folder or _user_folders[other] != state]
    for name, module in list(sys.modules.items()):
        if (top := name.partition(".")[0]) in modules and top not in ("cbmbench", "__main__"):
            origin = Path(getattr(module, "__file__", None) or "")
            if any(origin == other / f"{top}.py" or origin.is_relative_to(other / top) for other in outdated):
                del sys.modules[name]
    _user_folders[folder] = state
    first = next((at for at, entry in enumerate(sys.path) if Path(entry) in _user_folders), len(sys.path))
    if sys.path[first : first + 1] != [str(folder)]:
        sys.path[first:] = [str(folder), *(entry for entry in sys.path[first:] if entry != str(folder))]
    invalidate_caches()
    return state


def _import_file(file: Path) -> ModuleType:
    """Like a script, it can import the modules beside it. After an edit to any of them, it is a new module."""
    source, path = read_text(file), file.resolve()
    name = FILE_MODULE_PREFIX + digest([str(path), source, _enter(path.parent)])
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # not its loader, which may take stale bytecode
        except Exception as error:
            del sys.modules[name]
            lines = [
                f", line {frame.lineno}" for frame in extract_tb(error.__traceback__) if frame.filename == str(path)
            ]
            raise InputError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}. Mend the file.") from None
    return sys.modules[name]


def _warn_broken(plugin: str, error: Exception) -> None:
    log.warning("The plugin %s is broken and was left out: %s: %s", plugin, type(error).__name__, error)
