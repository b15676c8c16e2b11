"""Methods that come without a package: a class in a file, or one given in Python."""

import inspect
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbmbench import plugins
from cbmbench.api.method import Method
from cbmbench.errors import InputError, abridged
from cbmbench.files import default_cache_dir, digest, read_text, write_text
from cbmbench.workspace.fingerprint import own_digest, source_digest, source_files

MethodSpec = str | type[Method[Any]]
FILES_FOLDER = "method-files"

# The latest class of each name, so that the process which fitted a model can also load it.
_given_classes: dict[str, type[Method[Any]]] = {}
_first_sources: dict[type[Method[Any]], str] = {}
_PROCESS = uuid.uuid4().hex


@dataclass(frozen=True)
class UserCode:
    """A saved model holds only the `key`. It never names a file, since loading it would then run a stranger's code."""

    key: str
    source: str
    own_source: str | None  # without the code of installed packages, which an upgrade changes
    file: Path | None
    imported: tuple[tuple[str, Path], ...] = ()  # the modules that its file takes, with their files


def method_class(method: MethodSpec) -> type[Method[Any]]:
    found = plugins.load_class("method", method, Method, from_file=True) if isinstance(method, str) else method
    if inspect.isabstract(found):
        raise InputError(
            f"{found.__name__} lacks {abridged(sorted(found.__abstractmethods__))}. Add that to the class."
        )
    return found


def method_name(method: MethodSpec) -> str:
    if not isinstance(method, str):
        return method.__name__
    return place[1] if (place := plugins.in_file(method)) else method


def user_code(method: MethodSpec) -> UserCode | None:
    """None for a plugin's method."""
    place = plugins.in_file(method) if isinstance(method, str) else None
    if isinstance(method, str) and not place:
        return None
    found, file = method_class(method), place[0].resolve() if place else None
    key = digest([str(file), method_name(method)])
    _given_classes[key] = found
    source = source_digest(found.__module__)
    if file:
        return UserCode(key, source, own_digest(found.__module__), file, tuple(source_files(found.__module__).items()))
    # After an edit, nothing shows whether the class was reloaded in place, so no other process may match it.
    is_edited = _first_sources.setdefault(found, source) != source
    return UserCode(key, digest([source, _PROCESS]) if is_edited else source, own_digest(found.__module__), None)


def check_modules_differ(codes: Iterable[UserCode]) -> None:
    """Python holds one module of each name."""
    files: dict[str, Path] = {}
    for name, file in (module for code in codes for module in code.imported):
        if files.setdefault(name, file) != file:
            raise InputError(
                f"{files[name]} and {file} are both imported as '{name}'. "
                "Rename one, or run each method with a command of its own."
            )


def remember(code: UserCode, name: str, cache_dir: Path) -> None:
    """The user's own cache says which file a key stands for."""
    if code.file:
        write_text(cache_dir / FILES_FOLDER / code.key, f"{code.file}:{name}")


def recall(key: str, name: str, cache_dir: Path | None) -> type[Method[Any]]:
    noted = (cache_dir or default_cache_dir()) / FILES_FOLDER / key
    if key.isalnum() and noted.is_file() and (place := plugins.in_file(read_text(noted))) and place[0].is_file():
        return method_class(read_text(noted))
    if key in _given_classes:
        return _given_classes[key]
    raise InputError(f"The model needs the class {name}, which no plugin offers. Give it as -m path/to/file.py:{name}.")
