"""The commands that only read."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench import plugins
from cbmbench.cli import options
from cbmbench.errors import InputError, unknown_name

KINDS = {"methods": "method", "datasets": "data set", "llms": "LLM provider"}


def list_names(what: Annotated[str, Argument(metavar="methods|datasets|llms|tables")]) -> None:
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


def table(runs: Annotated[list[Path], Argument(metavar="RUN...")], format: options.Format = "markdown") -> None:
    """Print the figures of stored runs."""
    from cbmbench.results import read_cells
    from cbmbench.tables.scores import results_table

    typer.echo(results_table([cell for run in dict.fromkeys(runs) for cell in read_cells(run)], format))


def leaderboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown or latex.")] = "markdown",
) -> None:
    """Rank the methods of stored runs, with intervals and paired tests."""
    from cbmbench.results import read_cells
    from cbmbench.tables.formats import check_format
    from cbmbench.tables.groups import group_cells
    from cbmbench.tables.leaderboard import leaderboard_tables, standings

    check_format(format, ("markdown", "latex"))
    groups = group_cells([cell for run in dict.fromkeys(runs) for cell in read_cells(run)])
    if len({group.first.shots for group in groups}) > 1:
        groups = [replace(group, name=f"{group.name}, {group.first.shots} shots") for group in groups]
    if not (tables := leaderboard_tables(standings(groups))):
        raise InputError("No cell of these runs has finished. 'cbmbench table' says why.")
    typer.echo("\n\n".join(table.markdown() if format == "markdown" else table.latex() for table in tables))


def cost(
    run: Annotated[Path, Argument(metavar="RUN")],
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
    against: Annotated[str, Option(metavar="METHOD", help="The method to break even with.")] = "llm-icl",
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown or json.")] = "markdown",
) -> None:
    """Print what a run needed, paid and saved, step by step."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.tables.costs import cost_report, run_costs

    typer.echo(cost_report(run_costs(run, against, stand_in_price(price_as, price)), format))


def check(
    run: Annotated[Path, Argument(metavar="RUN")],
    against: Annotated[Path, Option(metavar="REFERENCE", help="The run whose figures are expected.")],
    tolerance: Annotated[
        list[str] | None, Option(metavar="FIGURE=NUMBER", help="How far a figure may move. Repeat for more.")
    ] = None,
) -> None:
    """Exit 1 if a run's figures or predictions differ from a reference run's."""
    from cbmbench.regression import compare_runs, parse_tolerances

    comparisons = compare_runs(run, against, parse_tolerances(tolerance or ()))
    differing = [comparison for comparison in comparisons if comparison.moved]
    for comparison in differing:
        typer.echo(comparison)
    typer.echo(f"{len(comparisons) - len(differing)} of {len(comparisons)} cells match the reference.")
    if differing:
        raise typer.Exit(1)


def report(
    run: Annotated[Path, Argument(metavar="RUN")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: RUN/report.html.")] = None,
    data_dir: options.DataDir = None,
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Write one HTML file with a run's leaderboard, concepts and explained mistakes."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.html.page import write_report

    target = out or run / "report.html"
    write_report(run, target, data_dir, stand_in_price(price_as, price), {"device": device, "cache_dir": cache_dir})
    typer.echo(f"Wrote {target}")
