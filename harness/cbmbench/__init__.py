"""A benchmark for concept bottleneck text classifiers. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbmbench.version import __version__

if TYPE_CHECKING:
    from cbmbench.contract.concepts import Concept, read_library, write_library
    from cbmbench.contract.context import Context
    from cbmbench.contract.estimate import Estimate, Work
    from cbmbench.contract.method import ConceptMethod, Method, Params, Predictions, Traits
    from cbmbench.contract.task import Task
    from cbmbench.errors import InputError
    from cbmbench.hookspecs import hookimpl
    from cbmbench.llm.provider import Completion, Provider, TransportError
    from cbmbench.llm.request import Answer, Request
    from cbmbench.runs.results import load_run
    from cbmbench.runs.runner import run
    from cbmbench.tokenizing import text_start
    from cbmbench.using.estimator import Classifier
    from cbmbench.using.saved_model import load_model

__all__ = [
    "Answer",
    "Classifier",
    "Completion",
    "Concept",
    "ConceptMethod",
    "Context",
    "Estimate",
    "InputError",
    "Method",
    "Params",
    "Predictions",
    "Provider",
    "Request",
    "Task",
    "Traits",
    "TransportError",
    "Work",
    "__version__",
    "hookimpl",
    "load_model",
    "load_run",
    "read_library",
    "run",
    "text_start",
    "write_library",
]

# Imported on first use, so that `cbmbench --help` pays for none of them.
_NAMES_BY_MODULE = {
    "contract.concepts": ("Concept", "read_library", "write_library"),
    "contract.context": ("Context",),
    "contract.estimate": ("Estimate", "Work"),
    "contract.method": ("ConceptMethod", "Method", "Params", "Predictions", "Traits"),
    "contract.task": ("Task",),
    "errors": ("InputError",),
    "hookspecs": ("hookimpl",),
    "llm.provider": ("Completion", "Provider", "TransportError"),
    "llm.request": ("Answer", "Request"),
    "runs.results": ("load_run",),
    "runs.runner": ("run",),
    "tokenizing": ("text_start",),
    "using.estimator": ("Classifier",),
    "using.saved_model": ("load_model",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"cbmbench.{module}"), name)
        raise AttributeError(f"module 'cbmbench' has no attribute {name!r}")
