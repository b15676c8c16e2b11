"""The commands that only read."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench import plugins
from cbmbench.cli import options
from cbmbench.errors import unknown_name

KINDS = {"methods": "method", "datasets": "data set", "llms": "LLM provider"}


def list_names(what: Annotated[str, Argument(metavar="methods|datasets|llms")]) -> None:
    """Show what the installed plugins offer."""
    if what not in KINDS:
        raise unknown_name("list", what, KINDS)
    offers = plugins.offers(KINDS[what])
    width = max((len(offer.name) for offer in offers), default=0)
    for offer in offers:
        typer.echo(f"{offer.name:{width}}  {offer.summary}".rstrip())


def table(runs: Annotated[list[Path], Argument(metavar="RUN...")], format: options.Format = "markdown") -> None:
    """Print the figures of stored runs."""
    from cbmbench.reporting.results_table import results_table
    from cbmbench.runs.results import read_cells

    typer.echo(results_table([cell for run in dict.fromkeys(runs) for cell in read_cells(run)], format))


def cost(
    run: Annotated[Path, Argument(metavar="RUN")],
    price_as: options.PriceAs = None,
    price: options.PriceOfThat = None,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown or json.")] = "markdown",
) -> None:
    """Print what a run needed, paid and saved, step by step."""
    from cbmbench.llm.prices import stand_in_price
    from cbmbench.reporting.cost_tables import cost_report
    from cbmbench.reporting.costs import run_costs

    typer.echo(cost_report(run_costs(run, stand_in_price(price_as, price)), format))


def check(
    run: Annotated[Path, Argument(metavar="RUN")],
    against: Annotated[Path, Option(metavar="REFERENCE", help="The run whose figures are expected.")],
    tolerance: Annotated[
        list[str] | None, Option(metavar="FIGURE=NUMBER", help="How far a figure may move. Repeat for more.")
    ] = None,
) -> None:
    """Exit 1 if a run's figures or predictions differ from a reference run's."""
    from cbmbench.reporting.regression import compare_runs, parse_tolerances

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
    from cbmbench.llm.prices import stand_in_price
    from cbmbench.report.page import write_report

    target = out or run / "report.html"
    write_report(run, target, data_dir, stand_in_price(price_as, price), {"device": device, "cache_dir": cache_dir})
    typer.echo(f"Wrote {target}")
