"""The command that makes a model to use, and the one that writes files to try it on."""

import csv
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cbmbench.cli import options
from cbmbench.errors import InputError
from cbmbench.files import replacing

EXAMPLE_FOLDER = Path(__file__).with_name("example")
NOT_SETTINGS = ("file", "out", "method", "description", "seed", "dry_run", "format")


def fit(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx or a YAML config.")],
    out: Annotated[Path | None, Option(metavar="MODEL", help="The folder to write.")] = None,
    overwrite: options.Overwrite = False,
    method: Annotated[
        str | None, Option("-m", "--method", metavar="NAME", help="A name, or file.py:Class. Default: anchorcbm.")
    ] = None,
    set: options.Set = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    no_header: options.NoHeader = False,
    encoding: options.Encoding = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="One sentence that tells the LLM the task.")] = None,
    unlabelled: Annotated[
        int | None, Option(metavar="N", help="The most rows without a label to learn from. Default: 1000.")
    ] = None,
    concepts: Annotated[str | None, Option(metavar="FILE|dataset", help="Use these concepts as they are.")] = None,
    folds: Annotated[int | None, Option(metavar="N", help="1 holds out a fifth. Default: 5, if affordable.")] = None,
    unsure_below: Annotated[
        float | None, Option(metavar="P", help="A lower confidence is unsure. Default: 0.7.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Draws the folds and the LLM's answers.")] = 0,
    concept_sample: Annotated[int | None, Option(metavar="0", help="0 skips the concept check.")] = None,
    llm: options.Llm = None,
    annotator: options.Annotator = None,
    judge: options.Judge = None,
    base_url: options.BaseUrl = None,
    reasoning_effort: options.ReasoningEffort = None,
    context_window: options.ContextWindow = None,
    embedder: Annotated[
        str | None, Option(metavar="ID", help="Default: sentence-transformers/all-MiniLM-L6-v2.")
    ] = None,
    precision: options.Precision = None,
    device: options.Device = None,
    price: options.Price = None,
    budget: options.Budget = None,
    max_calls: options.MaxCalls = None,
    dry_run: options.DryRun = False,
    replay: options.Replay = False,
    concurrency: options.Concurrency = None,
    data_dir: options.DataDir = None,
    cache_dir: options.CacheDir = None,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown or json.")] = "markdown",
) -> None:
    """Train a model on every labelled row of a file, and say how good it is."""
    given: dict[str, Any] = {name: value for name, value in locals().items() if name not in NOT_SETTINGS}

    from cbmbench.runner.estimate import forecast_report
    from cbmbench.runner.fit import fit_model, fit_settings, forecast_fit
    from cbmbench.tables.formats import as_json, check_format, plain
    from cbmbench.tables.groups import group_cells
    from cbmbench.tables.summary import class_table, summary

    check_format(format, ("markdown", "json"))
    settings = fit_settings(method, given | {"datasets": [file], "seeds": seed})
    if dry_run:
        typer.echo(forecast_report(forecast_fit(settings, description), format))
        return
    if out is None:
        raise InputError("Name the model's folder with --out, as in --out model.")
    cell = fit_model(settings, out, description)
    if format == "json":
        typer.echo(as_json(cell.summary()))
    elif cell.result.status == "ok":
        (group,) = group_cells([cell])
        typer.echo("\n\n".join([*map(plain, summary(group)), class_table(group).markdown()]))
        typer.echo(f"\nLabel a file with: cbmbench predict {shlex.quote(str(out))} FILE --out labelled.xlsx")
    if cell.result.status != "ok":
        raise typer.Exit(1)


def example(folder: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """Write the files of the two walk-throughs. Their texts and labels are model-written."""
    from cbmbench.tables.workbooks import Sheet, write_workbook

    names = ("next-week.csv", "mine.py", "sweep.yaml")
    if taken := [name for name in ("tickets.xlsx", *names) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists. Give an empty folder.")
    with (EXAMPLE_FOLDER / "tickets.csv").open(encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    with replacing(folder / "tickets.xlsx") as workbook:
        write_workbook(workbook, [Sheet("Tickets", header, rows, [80, 14])])
    for name in names:
        shutil.copyfile(EXAMPLE_FOLDER / name, folder / name)
    typer.echo(f"Wrote tickets.xlsx, {', '.join(names)} to {folder}")
