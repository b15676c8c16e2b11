"""The commands that only read."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmbench import plugins
from cbmbench.cli import options
from cbmbench.errors import InputError, unknown_name
from cbmbench.formats import as_records, check_format
from cbmbench.outputs import OutputFile
from cbmbench.workspace.settings import MODEL

Names = list[str] | None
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
    label: Annotated[str | None, Option("--label", metavar="KEY", help="The LaTeX label of a pivot.")] = None,
    name: Annotated[Names, Option("--name", metavar="OLD=NEW", help="Rename a pivot's method or data set.")] = None,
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
    if (label or name) and not pivot:
        raise InputError("--label and --name are for a pivot. Add --pivot.")
    if label and not re.fullmatch(r"[A-Za-z0-9:._-]+", label):
        raise InputError("--label takes letters, digits and the signs : . _ -, as in tab:main.")
    names = [key.strip() for given in columns or () for key in given.split(",") if key.strip()]
    cells, keys = read_runs(runs, names), list(dict.fromkeys(map(metric_key, names)))
    if layout:
        typer.echo(layout_table(cells, layout, format))
    elif pivot:
        # A variant's own name can hold an equals sign.
        typer.echo(pivot_table(cells, format, keys, label, dict(text.rpartition("=")[::2] for text in name or ())))
    else:
        typer.echo(results_table(cells, format, keys))


def leaderboard(
    runs: options.Runs,
    datasets: Annotated[Names, Option("-d", "--dataset", metavar="NAME", help="Keep only these data sets.")] = None,
    methods: Annotated[
        Names, Option("-m", "--method", metavar="NAME", help="Keep only these methods or variants.")
    ] = None,
    shots: Annotated[Names, Option("--shots", metavar="N|all", help="Keep only these numbers of shots.")] = None,
    against: Annotated[str | None, Option(metavar="METHOD", help="Give each method's difference to this one.")] = None,
    format: options.Format = "markdown",
) -> None:
    """Rank the methods of stored runs, with intervals and paired tests."""
    from cbmbench.results.groups import group_cells, with_shots_in_names
    from cbmbench.tables.added import read_runs
    from cbmbench.tables.differences import differences_report, filtered
    from cbmbench.tables.leaderboard import leaderboard_records, leaderboard_tables, standings

    check_format(format)
    wanted = {
        "data set": datasets,
        "method": methods and [*methods, *filter(None, [against])],
        "number of shots": shots,
    }
    if not (ranked := standings(with_shots_in_names(group_cells(filtered(read_runs(runs), wanted))))):
        raise InputError("No cell of these runs has finished. 'cbmbench table' says why.")
    if against:
        typer.echo(differences_report(ranked, against, format))
    elif format in ("csv", "json"):
        typer.echo(as_records(leaderboard_records(ranked), format))
    else:
        tables = leaderboard_tables(ranked)
        typer.echo("\n\n".join(table.render(format) for table in tables))


def plot(
    runs: options.Runs,
    against: Annotated[
        str | None,
        Option("-x", "--against", metavar="AXIS", help="methods, shots, cost, interventions, truth or a parameter."),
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
    """Compare the methods, or draw accuracy against shots, a parameter, cost, interventions or truth."""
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
    runs: options.Runs,
    by: Annotated[
        str | None, Option(metavar="KEY,KEY", help="Sum what was paid by month, model, method, dataset or step.")
    ] = None,
    since: Annotated[str | None, Option(metavar="YYYY-MM[-DD]", help="Sum only what was paid from then on.")] = None,
    price_as: Annotated[
        str | None, Option(metavar=f"[ROLE=]{MODEL}", help="Estimate what the same tokens would cost there.")
    ] = None,
    price: options.PriceOfThat = None,
    against: Annotated[str, Option(metavar="METHOD", help="The method to break even with.")] = "llm-icl",
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown, csv or json.")] = "markdown",
    *,
    given: options.Given,
) -> None:
    """Print what a run needed, paid and saved, or sum up what several have paid."""
    from cbmbench.accounting.prices import stand_in_price
    from cbmbench.tables.costs import cost_report, run_costs
    from cbmbench.tables.spending import spending, spending_report

    check_format(format, ("markdown", "csv", "json"))
    if by or since or len(runs) > 1 or format == "csv":
        if price_as or price:
            raise InputError("Sums of what was paid cannot be priced anew. Give --price-as with one run alone.")
        typer.echo(spending_report(spending(runs, by or (), since, given.get("cache_dir")), format))
        return
    role, _, model = (price_as or "").rpartition("=")
    if role not in ("", "llm", "annotator", "judge"):
        raise unknown_name("role in --price-as", role, ("llm", "annotator", "judge"))
    typer.echo(cost_report(run_costs(runs[0], against, stand_in_price(model, price), role or None), format))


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
