"""A benchmark for concept bottleneck text classifiers. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbmbench.version import __version__

if TYPE_CHECKING:
    from cbmbench.api.concepts import Concept, read_library, write_library
    from cbmbench.api.context import LLM, Annotator, Checkpoint, Context, Embedder, Screen
    from cbmbench.api.llm import Answer, Completion, Estimate, Provider, Request, TransportError, Work
    from cbmbench.api.method import (
        ConceptMethod,
        Exported,
        Exports,
        Intervenes,
        Method,
        Params,
        Predictions,
        Reading,
        Reads,
        Shortlists,
        Task,
        Traits,
        decision,
    )
    from cbmbench.api.patterns import NAME_PATTERN, SENTENCE_PATTERN
    from cbmbench.api.scored_cell import ScoredCell
    from cbmbench.errors import CannotFitError, InputError
    from cbmbench.hookspecs import hookimpl
    from cbmbench.inference.estimator import Classifier
    from cbmbench.inference.saved_model import SavedModel, load_model
    from cbmbench.models.tokens import text_start
    from cbmbench.stored_run import Run, load_run, run
    from cbmbench.tables.spending import spending

__all__ = [
    "LLM",
    "NAME_PATTERN",
    "SENTENCE_PATTERN",
    "Annotator",
    "Answer",
    "CannotFitError",
    "Checkpoint",
    "Classifier",
    "Completion",
    "Concept",
    "ConceptMethod",
    "Context",
    "Embedder",
    "Estimate",
    "Exported",
    "Exports",
    "InputError",
    "Intervenes",
    "Method",
    "Params",
    "Predictions",
    "Provider",
    "Reading",
    "Reads",
    "Request",
    "Run",
    "SavedModel",
    "ScoredCell",
    "Screen",
    "Shortlists",
    "Task",
    "Traits",
    "TransportError",
    "Work",
    "__version__",
    "decision",
    "hookimpl",
    "load_model",
    "load_run",
    "read_library",
    "run",
    "spending",
    "text_start",
    "write_library",
]

# Imported on first use, so that `cbmbench --help` pays for none of them.
_NAMES_BY_MODULE = {
    "api.concepts": ("Concept", "read_library", "write_library"),
    "api.context": ("LLM", "Annotator", "Checkpoint", "Context", "Embedder", "Screen"),
    "api.llm": ("Answer", "Completion", "Estimate", "Provider", "Request", "TransportError", "Work"),
    "api.method": (
        "ConceptMethod",
        "Exported",
        "Exports",
        "Intervenes",
        "Method",
        "Params",
        "Predictions",
        "Reading",
        "Reads",
        "Shortlists",
        "Task",
        "Traits",
        "decision",
    ),
    "api.patterns": ("NAME_PATTERN", "SENTENCE_PATTERN"),
    "api.scored_cell": ("ScoredCell",),
    "tables.spending": ("spending",),
    "errors": ("CannotFitError", "InputError"),
    "hookspecs": ("hookimpl",),
    "inference.estimator": ("Classifier",),
    "inference.saved_model": ("SavedModel", "load_model"),
    "models.tokens": ("text_start",),
    "stored_run": ("Run", "load_run", "run"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"cbmbench.{module}"), name)
        raise AttributeError(f"module 'cbmbench' has no attribute {name!r}")
