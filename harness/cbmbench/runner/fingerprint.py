"""Hash the code and prompts that can change an outcome, so that results go stale when they do.

The hash is of a set of top-level statements. Comments, docstrings, layout and the file that holds a statement are
no part of it, so moving or splitting a file changes nothing.
"""

import ast
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from cbmbench.errors import CbmbenchError
from cbmbench.files import digest, read_text
from cbmbench.plugins import FILE_MODULE_PREFIX, modules_in

# Modules and packages of the harness. The rows are hashed themselves, so the code that reads them is not here.
OUTCOME_CODE = (
    "api",
    "metrics.calibration",
    "metrics.concept_check",
    "metrics.interventions",
    "metrics.novelty",
    "metrics.scores",
    "models.annotator",
    "models.client",
    "models.embedder",
    "models.local",
    "models.parsing",
    "models.runtime",
    "models.tokens",
    "runner.concept_figures",
    "runner.concept_lists",
    "runner.measure",
    "runner.refusals",
    "runner.validation",
)


@cache
def harness_digest() -> str:
    files: list[Path] = []
    for name in OUTCOME_CODE:
        if (file := _module_file(f"cbmbench.{name}")) is None:
            raise CbmbenchError(f"The source of cbmbench.{name} is missing. Install cbmbench again.")
        files += file.parent.rglob("*.py") if file.name == "__init__.py" else [file]
    return digest(sorted({part for file in files for part in _parts(file, {"cbmbench"})}))


@cache
def source_digest(module_name: str) -> str:
    """Covers the module, all it imports from its own package or another plugin's, and their `prompts` folders."""
    files, packages = source_files(module_name)
    if not files:
        return uuid.uuid4().hex  # typed into a notebook, so nothing shows that it is unchanged
    return digest(sorted({part for file in files.values() for part in _parts(file, packages | {"cbmbench"})}))


def own_digest(module_name: str) -> str | None:
    """Of the user's own files behind a module, without those of installed plugins; None if it has no file."""
    installed = _plugin_packages()
    files = [file for name, file in source_files(module_name)[0].items() if name.partition(".")[0] not in installed]
    return digest(sorted(_normal(_tree(file), set()) for file in files)) if files else None


def _plugin_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in entry_points(group="cbmbench")} - {"cbmbench"}


def source_files(module_name: str) -> tuple[dict[str, Path], set[str]]:
    """By module, and the packages in which they were sought. A script's own package is the folder that it lies in."""
    file = _module_file(module_name) or Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    if not file.is_file():
        return {}, set()
    packages = _plugin_packages() | {module_name.partition(".")[0]}
    if module_name.startswith((FILE_MODULE_PREFIX, "__main__")):
        packages |= modules_in(file.parent).keys()
    files, waiting = {module_name: file}, [module_name]
    while waiting:
        name = waiting.pop()
        parent = name if files[name].name == "__init__.py" else name.rpartition(".")[0]
        for imported in _imports(_tree(files[name]), parent):
            is_new = imported not in files and imported.partition(".")[0] in packages
            if is_new and (found := _module_file(imported)):
                files[imported] = found
                waiting.append(imported)
    return files, packages


def _module_file(name: str) -> Path | None:
    """Found without importing it."""
    package, *inner = name.split(".")
    if package == "__main__" or (spec := find_spec(package)) is None:
        return None
    if not spec.submodule_search_locations:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") and not inner else None
    bases = [Path(folder, *inner) for folder in spec.submodule_search_locations]
    return next(
        (file for base in bases for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()), None
    )


def _tree(file: Path) -> ast.Module:
    return ast.parse(read_text(file))


def _parts(file: Path, packages: set[str]) -> Iterator[str]:
    for statement in _tree(file).body:
        # Name by name, since the files of a split each import what they need.
        if isinstance(statement, ast.ImportFrom):
            split = [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
            yield from filter(None, (_normal(part, packages) for part in split))
        elif text := _normal(statement, packages):
            yield text
    yield from (f"{path.name}\n{read_text(path)}" for path in (file.parent / "prompts").glob("[!.]*") if path.is_file())


def _normal(node: object, packages: set[str]) -> str:
    """Like `ast.dump`, but the same in every Python version. Empty for what cannot change an outcome."""
    if isinstance(node, list):
        return ",".join(filter(None, (_normal(item, packages) for item in node)))
    if not isinstance(node, ast.AST):
        return "" if node is None else repr(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    if isinstance(node, ast.ImportFrom) and (node.level or str(node.module).partition(".")[0] in packages):
        return ",".join(f"{alias.name} as {alias.asname}" for alias in node.names if alias.asname)
    fields = {name: _normal(value, packages) for name, value in ast.iter_fields(node)}
    return f"{type(node).__name__}({';'.join(f'{name}={text}' for name, text in fields.items() if text)})"


def _imports(tree: ast.Module, parent: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = [parent.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(anchor + ([node.module] if node.module else []))
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
