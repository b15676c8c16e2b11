"""The command that makes a model to use, and the one that writes files to try it on."""

import csv
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench.cli import options
from cbmbench.errors import InputError
from cbmbench.files import replacing

EXAMPLE_FOLDER = Path(__file__).with_name("example")


def fit(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx or a YAML config.")
    ],
    out: Annotated[Path | None, Option(metavar="MODEL", help="The folder to write.")] = None,
    method: Annotated[
        str | None, Option("-m", "--method", metavar="NAME", help="A name, or file.py:Class. Default: anchorcbm.")
    ] = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="One sentence that tells the LLM the task.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Draws the folds and the LLM's answers.")] = 0,
    *,
    given: options.Given,
    dry_run: options.DryRun = False,
    format: options.TextOrJson = "markdown",
) -> None:
    """Train a model on every labelled row of some files, and say how good it is."""
    from cbmbench.formats import as_json, check_format, plain
    from cbmbench.results.groups import group_cells
    from cbmbench.runner.fit import fit_model, fit_settings, forecast_fit
    from cbmbench.tables.forecasts import forecast_report
    from cbmbench.tables.summary import class_table, summary

    check_format(format, ("markdown", "json"))
    settings = fit_settings(method, given | {"datasets": files, "seeds": seed})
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
    from cbmbench.data.workbooks import Sheet, write_workbook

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
