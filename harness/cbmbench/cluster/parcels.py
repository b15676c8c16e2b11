"""Files as values, for machines that share no disk."""

from pathlib import Path

Parcel = dict[str, bytes]


def pack(path: Path) -> Parcel:
    """A file or a folder, under its own name."""
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def unpack(parcel: Parcel, folder: Path) -> None:
    for name, content in parcel.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
