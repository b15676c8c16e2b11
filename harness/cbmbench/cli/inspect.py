"""The commands that only read."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench import plugins
from cbmbench.cli.options import Format
from cbmbench.errors import InputError, unknown_name

KINDS = {"methods": "method", "datasets": "data set", "llms": "LLM provider"}


def list_names(what: Annotated[str, Argument(metavar="methods|datasets|llms")]) -> None:
    """Show what the installed plugins offer."""
    if what not in KINDS:
        raise unknown_name("list", what, KINDS)
    offers = plugins.offers(KINDS[what])
    width = max((len(offer.name) for offer in offers), default=0)
    for offer in offers:
        typer.echo(f"{offer.name:{width}}  {offer.summary}".rstrip())


def table(runs: Annotated[list[Path], Argument(metavar="RUN...")], format: Format = "markdown") -> None:
    """Print the figures of stored runs."""
    from cbmbench.reporting.results_table import results_table
    from cbmbench.runs.results import read_cells

    typer.echo(results_table([cell for run in dict.fromkeys(runs) for cell in read_cells(run)], format))


def cost(
    run: Annotated[Path, Argument(metavar="RUN")],
    price_as: Annotated[
        str | None, Option(metavar="PROVIDER:MODEL", help="Estimate what the same tokens would cost there.")
    ] = None,
    price: Annotated[str | None, Option(metavar="IN,OUT", help="That model's dollars a million tokens.")] = None,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown or json.")] = "markdown",
) -> None:
    """Print what a run needed, paid and saved, step by step."""
    from cbmbench.llm.prices import find_price, parse_prices
    from cbmbench.reporting.cost_tables import cost_report
    from cbmbench.reporting.costs import run_costs

    priced_as = None
    if price or price_as:
        name = price_as or "the given price"
        found = parse_prices([price], [name])[name] if price else find_price(name)
        if found is None:
            raise InputError(f"No price is known for {name}. Check its name, or add --price IN,OUT.")
        priced_as = name, found
    typer.echo(cost_report(run_costs(run, priced_as), format))
