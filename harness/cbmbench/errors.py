"""Errors that reach users as one short message, and helpers that word them."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pydantic import ValidationError

K = TypeVar("K")
V = TypeVar("V")

DEBUG_VARIABLE = "CBMBENCH_DEBUG"


def configure_libraries() -> None:
    """Call it before they are imported."""
    # torch takes fresh memory for every large tensor, which in small pages is a tenth of a run's time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Load reports and progress bars would bury our messages.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


class CbmbenchError(Exception):
    """An error that fails its cell, while the other cells go on. Its message is the `cause`, and then the mend."""

    exit_code = 1

    def __init__(self, cause: str = "", mend: str = "") -> None:
        super().__init__(f"{cause} {mend}" if mend else cause)
        self.cause = cause


class UnusableAnswersError(CbmbenchError):
    """Most of a model's answers cannot be used."""


class ReplayMissError(CbmbenchError):
    """A replay needs an answer that the cache lacks."""


class InputError(CbmbenchError, ValueError):
    """Something the user gave cannot be used. The message names the cause and the mend."""

    exit_code = 2


class CannotFitError(InputError):
    """A method finds nothing to learn from its concepts. In a control, that counts as guessing the majority."""


class DamagedFileError(InputError):
    """A stored file is cut short, altered or missing."""


class RunStoppedError(CbmbenchError):
    """Every further cell would fail alike: a wrong key, an empty balance, a full disk."""

    exit_code = 2


class ModelGoneError(RunStoppedError):
    """The service does not know a model."""


class SpendLimitError(RunStoppedError):
    exit_code = 3


def disk_full(folder: Path) -> RunStoppedError:
    return RunStoppedError(
        f"The disk that holds {folder} is full. Free some space and run the same command again; "
        "what is stored so far is kept."
    )


@contextmanager
def stop_if_disk_full(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(Path(error.filename).parent if error.filename else folder) from None
        raise


def cause_of(error: Exception) -> str:
    """The message for any error. Running out of memory has one of its own, also on a GPU."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "There is too little memory. Give fewer rows or a smaller model, or close other programs."
    return str(error) if isinstance(error, CbmbenchError) else f"{type(error).__name__}: {error}"


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    if not choices:
        return InputError(f"Unknown {kind} '{name}'. There are none to choose from.")
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'? Valid: {abridged(choices, 24)}.")


def unambiguous(pairs: Iterable[tuple[K, V]], option: str) -> dict[K, V]:
    """For options such as NAME=VALUE, where a later value would silently replace an earlier one."""
    found: dict[K, V] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} twice, with different values. Keep one of them.")
    return found


def abridged(names: Iterable[object], limit: int = 8) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def invalid(subject: str, error: "ValidationError", known: Iterable[str], kind: str = "key") -> InputError:
    """Word pydantic's first complaint, preferring a misspelt name, which often causes the others."""
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    names = [str(part) for part in problem["loc"] if "[" not in str(part)]
    if problem["type"] == "extra_forbidden":
        return InputError(f"{subject}: {unknown_name(kind, names[-1], known)}")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("missing", "value_error"):
        message += f", not {str(problem['input'])[:60]!r}"
    return InputError(f"{subject}: {'.'.join(names)}: {message}." if names else f"{subject}: {message}.")
