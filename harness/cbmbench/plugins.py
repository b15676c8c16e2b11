"""Find what the installed plugins offer, without importing any method."""

import logging
import pkgutil
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from cbmbench import hookspecs
from cbmbench.errors import InputError, unknown_name

log = logging.getLogger(__name__)

HOOKS = {
    "method": "register_methods",
    "data set": "register_datasets",
    "LLM provider": "register_llm_providers",
}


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


def load_class(kind: str, name: str, base: type) -> Any:
    offer = find(kind, name)
    try:
        loaded = pkgutil.resolve_name(offer.target)
    except Exception as error:
        raise InputError(
            f"The {kind} '{name}' of {offer.plugin} cannot be loaded ({type(error).__name__}: {error}). "
            "Mend or reinstall that plugin."
        ) from None
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise InputError(f"{offer.target} must be a subclass of cbmbench.{base.__name__}.")
    return loaded


def _warn_broken(plugin: str, error: Exception) -> None:
    log.warning("The plugin %s is broken and was left out: %s: %s", plugin, type(error).__name__, error)
