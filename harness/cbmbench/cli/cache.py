"""The commands that move answers and data between machines."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from cbmbench.cli.options import CacheDir, Overwrite

log = logging.getLogger(__name__)


def cache_stats(cache_dir: CacheDir = None) -> None:
    """Show where the cache is and what it holds."""
    from cbmbench.cache.store import Store

    with Store(cache_dir) as store:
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
    cache_dir: CacheDir = None,
) -> None:
    """Write the LLM answers and annotator scores that a run has used, finished or not."""
    from cbmbench.cache.exports import EXPORT_FILE, export_answers
    from cbmbench.cache.store import Store

    target = file or run / EXPORT_FILE
    with Store(cache_dir) as store:
        typer.echo(f"Wrote {export_answers(run, store.answers, target):,} answers to {target}")


def cache_import(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Exports, or run folders with an answers.jsonl.")],
    cache_dir: CacheDir = None,
) -> None:
    """Add exported answers to the cache."""
    from cbmbench.cache.exports import export_of, import_answers
    from cbmbench.cache.store import Store

    with Store(cache_dir) as store:
        for file in files:
            counts = import_answers(export_of(file) if file.is_dir() else file, store.answers)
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
