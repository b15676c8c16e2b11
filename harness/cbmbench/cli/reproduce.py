"""The command that regenerates the papers' tables."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cbmbench.cli import options
from cbmbench.errors import InputError, unambiguous, unknown_name
from cbmbench.formats import FORMATS, check_format
from cbmbench.workspace.settings import MODEL

log = logging.getLogger(__name__)

Names = list[str] | None


def reproduce(
    tables: Annotated[list[str], Argument(metavar="TABLE...|all", help="'cbmbench list tables' shows them.")],
    scale: Annotated[str, Option(metavar="smoke|study|cpu|paper", help="paper uses hosted models, which cost money.")],
    llm: Annotated[str | None, Option(metavar=MODEL, help="In place of the papers' LLMs and annotators.")] = None,
    replace: Annotated[Names, Option(metavar="OLD=NEW", help="Swap one model, wherever it is used.")] = None,
    add_method: Annotated[Names, Option(metavar="NAME", help="Run another method on the same rows.")] = None,
    only: Annotated[Names, Option(metavar="METHOD", help="Keep only these methods.")] = None,
    skip: Annotated[Names, Option(metavar="METHOD", help="Leave these methods out.")] = None,
    datasets: Annotated[Names, Option("-d", "--dataset", metavar="NAME", help="Keep only these data sets.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="Default: the scale's.")] = None,
    ratings: Annotated[list[Path] | None, Option(metavar="FILE", help="A filled rating sheet; one a rater.")] = None,
    stored: Annotated[bool, Option("--stored", help="Run only added methods, beside stored cells.")] = False,
    *,
    given: options.Given,
    dry_run: options.DryRun = False,
    format: options.Format = "markdown",
) -> None:
    """Run a paper's table, and print it beside the published figures."""
    from cbmbench.papers.audit import read_ratings
    from cbmbench.papers.layout import Choices
    from cbmbench.papers.measure import FAILED
    from cbmbench.papers.reproduce import Reproduction
    from cbmbench.papers.spec import SCALES
    from cbmbench.papers.table import print_tables
    from cbmbench.results.bundles import SHIPPED_NAME
    from cbmbench.tables.forecasts import forecast_report
    from cbmbench.workspace.experiment import make_settings, parse_override

    check_format(format, ("markdown", "json") if dry_run else FORMATS)
    if scale not in SCALES:
        raise unknown_name("scale", scale, SCALES)
    if stored and ratings:
        raise InputError("--ratings are scored by a run. Leave out --stored; fresh cells are not repeated.")
    settings = make_settings(None, given | {"seeds": seeds, "llm": llm})
    params: dict[str, dict[str, Any]] = {}
    for method, name, value in map(parse_override, settings.set):
        params.setdefault(method, {})[name] = value
    run_options = {name: getattr(settings, name) for name in settings.model_fields_set - {"set", "llm"}}
    if stored and add_method:
        run_options.setdefault("rows_from", Path(SHIPPED_NAME))
    trims = add_method or (), only or (), skip or (), datasets or ()
    choices = Choices(
        scale, unambiguous(map(_swap, replace or ()), "--replace"), *trims, params, run_options, llm, stored
    )
    rated = read_ratings(ratings or ())

    reproduction = Reproduction(tables, choices, will_call=not dry_run)
    if llm:
        log.info(
            "%s takes the place of the papers' LLMs and annotators%s.", llm, ", for added methods" if stored else ""
        )
    for reason in reproduction.reasons_not_to_run:
        log.warning("Not run: %s", reason)
    if dry_run:
        typer.echo(forecast_report(reproduction.forecast(), format, reproduction.reasons_not_to_run))
        return
    folder = settings.out or Path("runs", f"papers-{scale}")
    printed = (
        reproduction.read(folder, bool(add_method) or not folder.exists())
        if stored
        else reproduction.run(folder, rated)
    )
    typer.echo(print_tables(printed, format))
    if any(entry.text == FAILED for table in printed for entry in table.measured):
        raise typer.Exit(1)


def _swap(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old or not new:
        raise InputError(f"--replace takes OLD=NEW, such as openai:gpt-4o=openai:gpt-6-sol; not '{text}'.")
    return old, new
