"""The commands that fit methods and try judges."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cbmbench
from cbmbench.cli import options
from cbmbench.formats import FORMATS, as_json, check_format
from cbmbench.workspace.settings import MODEL

DEMO_TEXT = "I was charged twice for my order, and I would like a refund."


def run(
    experiment: Annotated[Path | None, Argument(help="A YAML file of these options; those given here win.")] = None,
    *,
    given: options.Given,
    dry_run: options.DryRun = False,
    format: options.Format = "markdown",
) -> None:
    """Run methods on data sets, and print the table."""
    from cbmbench.runner.estimate import forecast
    from cbmbench.tables.forecasts import forecast_report
    from cbmbench.workspace.experiment import make_settings

    check_format(format, ("markdown", "json") if dry_run else FORMATS)
    if dry_run:
        typer.echo(forecast_report(forecast(make_settings(experiment, given)), format))
        return
    finished = cbmbench.run(experiment, **given)
    typer.echo(finished.table(format))
    _exit_if_failed(finished)


def judges(
    datasets: Annotated[
        list[str], Option("-d", "--dataset", metavar="NAME", help="One with people's concept labels. Repeat for more.")
    ],
    judge: Annotated[
        list[str] | None, Option(metavar=MODEL, help="Repeat for more. Default: the default judge.")
    ] = None,
    concept_sample: Annotated[int, Option(metavar="N", help="Training texts that each judge reads.")] = 100,
    *,
    given: options.Given,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown, latex or json.")] = "markdown",
) -> None:
    """Measure how well judges and annotators agree with people's concept labels."""
    from cbmbench.runner.judges import score_judges
    from cbmbench.tables.judges import judges_table

    check_format(format, ("markdown", "latex", "json"))
    records = score_judges(judge or (), given | {"datasets": datasets, "concept_sample": concept_sample})
    typer.echo(as_json(records) if format == "json" else judges_table(records).render(format))


def demo(*, given: options.Given) -> None:
    """Compare three concept methods and a black box on a small shipped data set, and explain one text."""
    from cbmbench.results.cells import read_cells
    from cbmbench.tables.explanations import explanation_text
    from cbmbench.tables.scores import short_table

    finished = cbmbench.run(Path(__file__).with_name("demo.yaml"), **{"out": Path("runs", "demo")} | given)
    typer.echo(short_table(read_cells(finished.path, [Path(cell["path"]).name for cell in finished.cells])))
    if (shown := finished.cells[0])["status"] == "ok":
        model = cbmbench.load_model(shown["path"], cache_dir=given.get("cache_dir"))
        explanation = explanation_text(model.explanation(DEMO_TEXT), None, None)
        typer.echo(f"\nHow {shown['method']} explains a new text:\n\n{explanation}")
    typer.echo(f"\nMore: cbmbench table {shlex.quote(str(finished.path))}, and likewise report, or concepts with -m.")
    _exit_if_failed(finished)


def _exit_if_failed(finished: "cbmbench.Run") -> None:
    if any(cell["status"] == "failed" for cell in finished.cells):
        raise typer.Exit(1)
