"""The commands that move runs, answers and data between machines."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cbmbench.cli.options import Given, Overwrite
from cbmbench.errors import InputError
from cbmbench.outputs import OutputFile
from cbmbench.workspace.settings import Settings

if TYPE_CHECKING:
    from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


def cache_stats(*, given: Given) -> None:
    """Show where the cache is and what it holds."""

    with _workspace(given) as workspace:
        store = workspace.store
        loss = store.answers.loss()
        counts = {
            "answers": len(store.answers),
            "vectors": len(store.vectors),
            "artifacts": sum(1 for _ in store.artifacts.folder.glob("*/[!.]*/receipt.json")),
        }
    typer.echo(f"Cache: {store.cache_dir}")
    for name, count in counts.items():
        size = sum(file.stat().st_size for file in (store.cache_dir / name).rglob("*") if file.is_file())
        typer.echo(f"{name}: {count:,} ({size / 1e6:,.1f} MB)")
    if loss:
        log.warning("%s", loss)


def cache_export(
    run: Annotated[Path, Argument(metavar="RUN")],
    file: Annotated[Path | None, Argument(help="Default: RUN/answers.jsonl.")] = None,
    *,
    given: Given,
) -> None:
    """Write the LLM answers and annotator scores that a run has used, finished or not."""
    from cbmbench.cache.exports import EXPORT_FILE, export_answers

    target = file or run / EXPORT_FILE
    with _workspace(given) as workspace:
        store = workspace.store
        typer.echo(f"Wrote {export_answers(run, store.answers, target):,} answers to {target}")


def cache_import(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Exports, or run folders with an answers.jsonl.")],
    *,
    given: Given,
) -> None:
    """Add exported answers to the cache."""
    from cbmbench.cache.exports import export_of, import_answers
    from cbmbench.results.bundles import unpacked

    with _workspace(given) as workspace:
        store = workspace.store
        for file in files:
            counts = import_answers(
                export_of(unpacked(file)) if file.is_dir() or file.suffix == ".zip" else file, store.answers
            )
            typer.echo(f"{file}: {counts.new:,} new answers, {counts.known:,} already there")
            if counts.conflicting:
                log.warning(
                    "The cache keeps its own, different answers to %d requests of %s. "
                    "For an exact replay, import into an empty --cache-dir.",
                    counts.conflicting,
                    file,
                )
        if loss := store.answers.loss():
            log.warning("%s The next run buys those that are still missing.", loss)
            store.answers.accept_loss()


def data_export(
    datasets: Annotated[list[str], Argument(metavar="DATASET...")],
    folder: Annotated[Path, Argument(metavar="DIR")],
    overwrite: Overwrite = False,
) -> None:
    """Download data sets into the layout that --data-dir reads."""
    from cbmbench.data.dataset import find_config
    from cbmbench.data.loading import export_splits

    for config in [find_config(name) for name in datasets]:
        typer.echo(f"Wrote {export_splits(config, folder, overwrite)}")


def pack(
    run: Annotated[Path, Argument(metavar="RUN")],
    out: Annotated[Path | None, Option(metavar="FILE", help="A .zip file. Default: RUN/run.zip.")] = None,
    *,
    given: Given,
) -> None:
    """Write a run and its LLM answers, without its models, as one file that the reading commands open."""
    from cbmbench.cache.exports import EXPORT_FILE, USED_KEYS_FILE, export_answers
    from cbmbench.results.bundles import BUNDLE_FILE, write_bundle
    from cbmbench.results.cells import read_cells

    if out and out.suffix != ".zip":
        raise InputError(f"--out {out} must end in .zip.")
    cells = read_cells(run, strict=True)
    with _workspace(given) as workspace:
        target = OutputFile(
            out or run / BUNDLE_FILE, workspace.settings.overwrite or not out, workspace.store.cache_dir
        )
        if (run / USED_KEYS_FILE).is_file():
            export_answers(run, workspace.store.answers, run / EXPORT_FILE)
    with target.writing() as stream:
        write_bundle(run, stream)
    typer.echo(f"Wrote {len(cells):,} cells to {target.path}")


def _workspace(given: Given) -> "Workspace":
    from cbmbench.workspace.workspace import Workspace

    return Workspace(Settings.model_validate(given))
