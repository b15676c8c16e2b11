"""The commands that only read."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench import plugins
from cbmbench.cli import options
from cbmbench.errors import InputError, unknown_name
from cbmbench.formats import as_records, check_format
from cbmbench.outputs import OutputFile

KINDS = {"methods": "method", "datasets": "data set", "llms": "LLM provider", "metrics": "metric", "layouts": "layout"}


def list_names(what: Annotated[str, Argument(metavar="methods|datasets|llms|metrics|layouts|tables")]) -> None:
    """Show what the installed plugins offer, or the papers' tables."""
    from cbmbench.papers.catalogue import table_titles

    if what not in (*KINDS, "tables"):
        raise unknown_name("list", what, [*KINDS, "tables"])
    lines = (
        [(offer.name, offer.summary) for offer in plugins.offers(KINDS[what])]
        if what in KINDS
        else table_titles().items()
    )
    width = max((len(name) for name, _ in lines), default=0)
    for name, summary in lines:
        typer.echo(f"{name:{width}}  {summary}".rstrip())


def table(
    runs: options.Runs,
    columns: Annotated[
        list[str] | None,
        Option("--columns", metavar="KEY,KEY", help="Figures by their JSON keys, or file.py:function."),
    ] = None,
    pivot: Annotated[bool, Option("--pivot", help="Methods by data sets, with the best in bold.")] = False,
    layout: Annotated[str | None, Option(metavar="NAME", help="A plugin's table, or file.py:function.")] = None,
    format: options.Format = "markdown",
) -> None:
    """Print the figures of stored runs."""
    from cbmbench.tables.added import layout_table, metric_key, read_runs
    from cbmbench.tables.pivot import pivot_table
    from cbmbench.tables.scores import results_table

    check_format(format)
    if pivot and layout:
        raise InputError("--pivot and --layout each arrange the table. Give one of them.")
    names = [name.strip() for given in columns or () for name in given.split(",") if name.strip()]
    cells, keys = read_runs(runs, names), list(dict.fromkeys(map(metric_key, names)))
    if layout:
        typer.echo(layout_table(cells, layout, format))
    else:
        typer.echo((pivot_table if pivot else results_table)(cells, format, keys))


def leaderboard(runs: options.Runs, format: options.Format = "markdown") -> None:
    """Rank the methods of stored runs, with intervals and paired tests."""
    from cbmbench.results.groups import group_cells, with_shots_in_names
    from cbmbench.tables.added import read_runs
    from cbmbench.tables.leaderboard import leaderboard_records, leaderboard_tables, standings

    check_format(format)
    if not (ranked := standings(with_shots_in_names(group_cells(read_runs(runs))))):
        raise InputError("No cell of these runs has finished. 'cbmbench table' says why.")
    if format in ("csv", "json"):
        typer.echo(as_records(leaderboard_records(ranked), format))
    else:
        tables = leaderboard_tables(ranked)
        typer.echo("\n\n".join(table.render(format) for table in tables))


def plot(
    runs: options.Runs,
    against: Annotated[
        str | None, Option("-x", "--against", metavar="AXIS", help="shots, cost, interventions, truth or a parameter.")
    ] = None,
    figure: Annotated[
        str, Option("-y", "--figure", metavar="KEY", help="A figure's JSON key, or file.py:function.")
    ] = "accuracy",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .pdf, .svg or .png file. Default: a PDF in RUN.")
    ] = None,
    overwrite: options.Overwrite = False,
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
) -> None:
    """Draw accuracy against shots, a parameter, cost, interventions or truth."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.results.groups import group_cells
    from cbmbench.tables.added import metric_key, read_runs
    from cbmbench.tables.columns import find_column
    from cbmbench.tables.drawing import PLOT_FORMATS
    from cbmbench.tables.plots import default_axis, plot_against

    format = out.suffix.lower().removeprefix(".") if out else "pdf"
    if format not in PLOT_FORMATS:
        raise InputError(f"--out {out} must end in .pdf, .svg or .png.")
    groups = group_cells(read_runs(runs, [figure]))
    axis, shown = against or default_axis(groups), find_column(metric_key(figure), groups)
    target = OutputFile(out or _beside(runs[0], f"{shown.key}-against-{axis}.pdf"), overwrite or not out)
    target.write(plot_against(axis, groups, shown, stand_in_price(price_as, price)).render(format))
    typer.echo(f"Wrote {target.path}")


def cost(
    run: Annotated[Path, Argument(metavar="RUN")],
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
    against: Annotated[str, Option(metavar="METHOD", help="The method to break even with.")] = "llm-icl",
    format: options.TextOrJson = "markdown",
) -> None:
    """Print what a run needed, paid and saved, step by step."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.tables.costs import cost_report, run_costs

    check_format(format, ("markdown", "json"))
    typer.echo(cost_report(run_costs(run, against, stand_in_price(price_as, price)), format))


def check(
    run: Annotated[Path, Argument(metavar="RUN")],
    against: Annotated[Path, Option(metavar="REFERENCE", help="The run whose figures are expected.")],
    tolerance: Annotated[
        list[str] | None, Option(metavar="FIGURE=NUMBER", help="How far a figure may move. Repeat for more.")
    ] = None,
) -> None:
    """Exit 1 if a run's figures or predictions differ from a reference run's."""
    from cbmbench.results.regression import compare_runs, parse_tolerances

    comparisons = compare_runs(run, against, parse_tolerances(tolerance or ()))
    differing = [comparison for comparison in comparisons if comparison.moved]
    for comparison in differing:
        typer.echo(comparison)
    typer.echo(f"{len(comparisons) - len(differing)} of {len(comparisons)} cells match the reference.")
    if differing:
        raise typer.Exit(1)


def report(
    runs: options.Runs,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: report.html in the first RUN.")] = None,
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
    *,
    given: options.Given,
) -> None:
    """Write one HTML file with the runs' summary, leaderboard, concepts and explained mistakes."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.html.page import report_page
    from cbmbench.workspace.experiment import make_settings

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} must end in .html.")
    settings = make_settings(None, given)
    target = OutputFile(out or _beside(runs[0], "report.html"), settings.overwrite or not out, settings.cache_dir)
    page = report_page(runs, settings.data_dir, stand_in_price(price_as, price), given)
    target.write(page.encode(errors="backslashreplace"))
    typer.echo(f"Wrote {target.path}")


def _beside(run: Path, name: str) -> Path:
    """In a run's folder, or next to its bundle."""
    return run.with_name(f"{run.stem}-{name}") if run.is_file() else run / name
