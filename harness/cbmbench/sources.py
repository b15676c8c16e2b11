"""Hash the code and prompts behind a module, so that results go stale when they change."""

import ast
import sys
from functools import cache
from pathlib import Path

from cbmbench.storage import digest, read_text


@cache
def source_digest(module_name: str) -> str:
    """Covers the module, all it imports from its own top-level package, and their `prompts` folders."""
    package = module_name.partition(".")[0]
    package_file = getattr(sys.modules[package], "__file__", None)
    if package_file is None or not Path(package_file).is_file():
        package_file = getattr(sys.modules[module_name], "__file__", None)
        if package_file is None or not Path(package_file).is_file():
            return "no source"  # typed into a notebook or the interpreter
        return digest(read_text(Path(package_file)))
    if Path(package_file).name != "__init__.py":
        return digest(_with_prompts(Path(package_file)))

    root = Path(package_file).parent.parent
    sources: dict[str, list[str]] = {}
    waiting = [module_name]
    while waiting:
        name = waiting.pop()
        file = _module_file(root, name)
        if file and name not in sources:
            sources[name] = _with_prompts(file)
            parent = name if file.name == "__init__.py" else name.rpartition(".")[0]
            waiting += [found for found in _imports(sources[name][0], parent) if found.startswith(f"{package}.")]
    return digest(sources)


def _module_file(root: Path, name: str) -> Path | None:
    base = root.joinpath(*name.split("."))
    return next((file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()), None)


def _with_prompts(file: Path) -> list[str]:
    prompts = sorted(path for path in (file.parent / "prompts").glob("*") if path.is_file())
    return [read_text(path) for path in (file, *prompts)]


def _imports(source: str, parent: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            anchor = [parent.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(anchor + ([node.module] if node.module else []))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names
