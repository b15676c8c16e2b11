"""Hash the code and prompts that can change an outcome, so that results go stale when they do.

A method's hash covers each of its modules in order, with their imports. Comments and layout are no part of it.
"""

import ast
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from cbmbench.files import digest, read_text
from cbmbench.plugins import FILE_MODULE_PREFIX, modules_in

# These only show what is stored.
NOT_OUTCOME_CODE = ("cli", "html", "papers", "tables")


@cache
def harness_digest() -> str:
    root = Path(__file__).parents[1]
    files = {file.relative_to(root): file for file in (*root.rglob("*.py"), *root.rglob("*.txt"))}
    return digest({name.as_posix(): read_text(files[name]) for name in files if name.parts[0] not in NOT_OUTCOME_CODE})


@cache
def source_digest(module_name: str) -> str:
    """Covers the module, all it imports from its own package or another plugin's, and their `prompts` folders."""
    # One that was typed into a notebook has no files, so nothing shows that it is unchanged.
    return _digest_of(source_files(module_name)) or uuid.uuid4().hex


def own_digest(module_name: str) -> str | None:
    """Like `source_digest`, but without the code of installed plugins; None if the module has no file."""
    installed = _plugin_packages()
    return _digest_of(
        {name: file for name, file in source_files(module_name).items() if name.partition(".")[0] not in installed}
    )


def _digest_of(files: dict[str, Path]) -> str | None:
    texts = {name: read_text(file) for name, file in files.items()}
    reads_docstrings = any(
        "__doc__" in text or "getdoc" in text or "model_json_schema" in text for text in texts.values()
    )
    parts = [
        [
            "" if name.startswith((FILE_MODULE_PREFIX, "__main__")) else name,
            _normal(ast.parse(texts[name]), reads_docstrings),
            {path.name: read_text(path) for path in (file.parent / "prompts").glob("[!.]*") if path.is_file()},
        ]
        for name, file in files.items()
    ]
    return digest(sorted(map(digest, parts))) if files else None


def _plugin_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in entry_points(group="cbmbench")} - {"cbmbench"}


def source_files(module_name: str) -> dict[str, Path]:
    """The file of the module, and of each that it runs. A script's own package is the folder that it lies in."""
    file = _module_file(module_name) or Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    if not file.is_file():
        return {}
    packages = _plugin_packages() | {module_name.partition(".")[0]}
    if module_name.startswith((FILE_MODULE_PREFIX, "__main__")):
        packages |= modules_in(file.parent).keys()
    files, waiting = {module_name: file}, [module_name]
    while waiting:
        name = waiting.pop()
        parent = name if files[name].name == "__init__.py" else name.rpartition(".")[0]
        for imported in [name.rpartition(".")[0], *_imports(ast.parse(read_text(files[name])), parent)]:
            is_new = imported not in files and imported.partition(".")[0] in packages
            if is_new and (found := _module_file(imported)):
                files[imported] = found
                waiting.append(imported)
    return files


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


def _normal(node: object, with_docstrings: bool) -> str:
    """Like `ast.dump`, but the same in every Python version."""
    if isinstance(node, list):
        return ",".join(filter(None, ("-" if item is None else _normal(item, with_docstrings) for item in node)))
    if not isinstance(node, ast.AST):
        return "" if node is None else repr(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and not with_docstrings:
        return ""
    fields = {name: _normal(value, with_docstrings) for name, value in ast.iter_fields(node)}
    return f"{type(node).__name__}({';'.join(f'{name}={text}' for name, text in fields.items() if text)})"


def _imports(tree: ast.Module, parent: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = [parent.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(anchor + ([node.module] if node.module else []))
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
