"""Find the file of a stored folder that is missing, cut short or altered."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from cbmbench.files import content_digest

TEXT_SUFFIXES = (".json", ".txt", ".md", ".jinja")
DOCUMENT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".jsonl", ".xlsx", ".docx", ".pdf", ".html", ".png", "LICENSE")
SYSTEM_FILES = ("Thumbs.db", "desktop.ini")
EMBEDDER_FILES = ("modules.json", "config_sentence_transformers.json", "sentence_bert_config.json", "1_Pooling")


def file_digests(folder: Path) -> dict[str, str]:
    """Without the files that a file manager leaves behind."""
    return {file.relative_to(folder).as_posix(): _digest(file, *_state(file)) for file in _files(folder)}


def find_change(folder: Path, expected: Mapping[str, str], listing: str = "") -> str | None:
    """A sentence on the first file that differs. The digests' own `listing`, and added documents, do not count."""
    found = file_digests(folder)
    for name in expected:
        if found.get(name) != expected[name]:
            return f"{folder / name} is {'cut short or altered' if name in found else 'missing'}."
    added = [
        name
        for name in found
        if name not in (listing, *expected) and ("/" in name or not name.endswith(DOCUMENT_SUFFIXES))
    ]
    return f"{folder / added[0]} was added." if added else None


def find_damage(folder: Path, sizes: Mapping[str, int]) -> str | None:
    """For a folder stored with the `sizes` of its weights alone: a sentence on a file that is damaged, gone or new."""
    from safetensors import SafetensorError, safe_open

    for name, size in sizes.items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            return f"{folder / name} is missing or cut short."
    for file in _files(folder):
        if file.is_dir() or (
            file.suffix in (".safetensors", ".bin") and file.relative_to(folder).as_posix() not in sizes
        ):
            return f"{file} was added."
        try:
            if file.suffix == ".json":
                json.loads(file.read_bytes())
            elif file.suffix == ".safetensors":
                safe_open(file, "numpy")
        except (ValueError, SafetensorError):
            return f"{file} is cut short or altered."
    for model in sorted({file.parent for file in folder.glob("*/*") if file.name.startswith("tokenizer")}):
        is_embedder = any((model / name).exists() for name in EMBEDDER_FILES)
        saved_with_it = ["config.json", "tokenizer_config.json", *(EMBEDDER_FILES[:3] if is_embedder else ())]
        for name in [*missing_model_files(model), *saved_with_it]:
            if not (model / name).exists():
                return f"{model / name} is missing."
        if (recorded := model / "weights.sha256").is_file() and recorded.read_text() != _weights_digest(model):
            return f"{min(model.glob('model*.safetensors'))} is altered, or {recorded.name} is."
    return None


def missing_model_files(folder: Path, weights: bool = True, tokenizer: bool = True) -> Iterator[str]:
    """Of a Hugging Face model. Without a vocabulary or a module's settings, its libraries make up their own."""
    modules = json.loads((folder / "modules.json").read_bytes()) if (folder / "modules.json").is_file() else []
    for module in modules:
        if module["type"].endswith(("Pooling", "Dense")) and not (folder / module["path"] / "config.json").is_file():
            yield f"{module['path']}/config.json"
    inner = modules[0]["path"] if modules else ""
    names = [file.name for file in (folder / inner).glob("*")]
    vocabularies = [
        name for name in names if name in ("tokenizer.json", "vocab.txt", "vocab.json") or name.endswith(".model")
    ]
    if tokenizer and not vocabularies:
        yield Path(inner, "tokenizer.json").as_posix()
    if weights and "model.safetensors.index.json" in names:
        shards = json.loads((folder / inner / "model.safetensors.index.json").read_bytes())["weight_map"].values()
        yield from sorted(set(shards) - set(names))
    elif weights and not any(name.endswith((".safetensors", ".bin")) for name in names):
        yield Path(inner, "model.safetensors").as_posix()


def _files(folder: Path) -> list[Path]:
    """A link to a folder counts as one file, since a library would follow it."""
    files = sorted(file for file in folder.rglob("*") if file.is_file() or (file.is_symlink() and file.is_dir()))
    return [file for file in files if not file.name.startswith(".") and file.name not in SYSTEM_FILES]


def _state(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _digest(file: Path, *_state: int) -> str:
    if file.suffix in TEXT_SUFFIXES:  # git on Windows changes their line ends
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:32]
    return "link" if file.is_dir() else content_digest(file)


def _weights_digest(folder: Path) -> str:
    """As version 1 of the model format recorded it beside a fine-tuned backbone."""
    weights = hashlib.sha256()
    for file in sorted(folder.glob("model*.safetensors")):
        with file.open("rb") as stream:
            weights.update(hashlib.file_digest(stream, "sha256").digest())
    return weights.hexdigest()
