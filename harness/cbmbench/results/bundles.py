"""A run, without its models, as one zip file."""

import atexit
import io
import lzma
import re
import shutil
import tempfile
import zlib
from functools import cache
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from cbmbench.errors import DamagedFileError
from cbmbench.files import check_stamp, compact_json, draft_folder, read_json, read_text, stamp
from cbmbench.results.schema import CELLS_FOLDER

BUNDLE_FILE = "run.zip"
SHIPPED_NAME, SHIPPED_FILE = (
    "stored",
    Path(__file__).with_name("stored.zip.xz"),
)  # the baselines that come with the package
STAMP_FILE = "bundle.json"
MOST_BYTES = 4 * 10**9
# Nothing else is packed or unpacked, so a stranger's bundle can put no file anywhere else.
MEMBERS = re.compile(
    r"bundle\.json|(ledger|answers)\.jsonl"
    rf"|{CELLS_FOLDER}/\w[\w-]*/(result\.json|failed-rerun\.json|rows\.json|predictions\.jsonl|model/library\.json)"
)


def write_bundle(run: Path, stream: IO[bytes]) -> None:
    """Equal runs give equal bytes, and a changed cell changes only its own, which suits version control."""
    folder = unpacked(run)
    # Of a plain file and a gzipped one, the plain one comes last, and counts.
    files = {
        file.relative_to(folder).as_posix().removesuffix(".gz"): file
        for file in sorted(folder.rglob("*.json*"), reverse=True)
    }
    with ZipFile(stream, "w") as archive:
        archive.writestr(ZipInfo(STAMP_FILE), compact_json(stamp("bundle")))
        for name in sorted(filter(MEMBERS.fullmatch, files.keys() - {STAMP_FILE})):
            archive.writestr(ZipInfo(name), read_text(files[name]), ZIP_DEFLATED, 9)


def unpacked(run: Path) -> Path:
    """The folder to read a run from. A bundle, or a folder with a bundle and no cells, gives a temporary one."""
    if str(run) == SHIPPED_NAME and not run.exists():
        run = SHIPPED_FILE
    bundle = run if run.is_file() or (run / CELLS_FOLDER).is_dir() else run / BUNDLE_FILE
    return _extracted(bundle.resolve(), bundle.stat().st_mtime_ns) if bundle.is_file() else run


def unpack_in_place(run: Path) -> None:
    """Let a run that is kept as a bundle be carried on. Its cells come last, so that a broken start is repeated."""
    if (folder := unpacked(run)) != run:
        with draft_folder(run) as draft:
            shutil.copytree(folder, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns(STAMP_FILE))
            for part in sorted(draft.iterdir(), key=Path.is_dir):
                if not (run / part.name).exists():
                    part.rename(run / part.name)


@cache
def _extracted(bundle: Path, _version: int) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="cbmbench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with ZipFile(
            io.BytesIO(lzma.decompress(bundle.read_bytes())) if bundle == SHIPPED_FILE.resolve() else bundle
        ) as archive:
            members = [member for member in archive.infolist() if MEMBERS.fullmatch(member.filename)]
            if sum(member.file_size for member in members) > MOST_BYTES:
                raise BadZipFile
            archive.extractall(folder, members)
        found = read_json(folder / STAMP_FILE)
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, DamagedFileError):
        raise DamagedFileError(
            f"{bundle} is no whole bundle.", "Give a run folder, or what 'cbmbench pack' wrote."
        ) from None
    check_stamp(found, "bundle", bundle)
    return folder
