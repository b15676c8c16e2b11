"""The commands that fit methods and try judges."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from cbmbench.cli import options

if TYPE_CHECKING:
    from cbmbench.stored_run import Run


def run(
    experiment: Annotated[Path | None, Argument(help="A YAML file of these options; those given here win.")] = None,
    methods: Annotated[
        list[str] | None,
        Option("-m", "--method", metavar="NAME", help="A name, or path/to/file.py:Class. Repeat for more."),
    ] = None,
    datasets: Annotated[
        list[str] | None,
        Option("-d", "--dataset", metavar="NAME", help="A name, a YAML config or a data file. Repeat for more."),
    ] = None,
    set: options.Set = None,
    data_dir: options.DataDir = None,
    test_file: Annotated[Path | None, Option(metavar="FILE", help="Default: 30% of the data file.")] = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    no_header: options.NoHeader = False,
    encoding: options.Encoding = None,
    shots: Annotated[
        str | None, Option(metavar="N|all", help="Training rows a class; 1,5,10 sweeps. Default: 10.")
    ] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="Default: 0.")] = None,
    test_size: Annotated[int | None, Option(metavar="N", help="A stratified sample. Default: all rows.")] = None,
    eval_split: Annotated[str | None, Option(metavar="test|dev", help="Choose settings on dev.")] = None,
    rows_from: options.RowsFrom = None,
    unlabelled: Annotated[
        int | None, Option(metavar="N", help="Add variants that also get N training texts without labels.")
    ] = None,
    concepts: Annotated[
        str | None, Option(metavar="dataset|FILE", help="One concept list for every method that takes one.")
    ] = None,
    concept_labels: Annotated[
        bool, Option("--concept-labels", help="Add variants that learn from people's concept labels.")
    ] = False,
    controls: Annotated[
        bool, Option("--controls", help="Run concept methods again with irrelevant and with shuffled concepts.")
    ] = False,
    llm: options.Llm = None,
    annotator: options.Annotator = None,
    judge: options.Judge = None,
    concept_sample: Annotated[
        int | None,
        Option(metavar="N", help="Test texts that the judge reads. Default: 200; 0 also skips the concept check."),
    ] = None,
    base_url: options.BaseUrl = None,
    reasoning_effort: options.ReasoningEffort = None,
    context_window: options.ContextWindow = None,
    embedder: options.Embedder = None,
    precision: options.Precision = None,
    device: options.Device = None,
    price: options.Price = None,
    budget: options.Budget = None,
    max_calls: options.MaxCalls = None,
    dry_run: options.DryRun = False,
    replay: options.Replay = False,
    concurrency: options.Concurrency = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    cache_dir: options.CacheDir = None,
    format: options.Format = "markdown",
) -> None:
    """Run methods on data sets, and print the table."""
    given: dict[str, Any] = dict(locals())
    for name in ("experiment", "dry_run", "format"):
        del given[name]

    from cbmbench.runner.estimate import forecast, forecast_report
    from cbmbench.runner.experiment import make_settings
    from cbmbench.runner.run import run_settings
    from cbmbench.tables.formats import check_format

    check_format(format)
    lists = {
        name: given[name] or None
        for name in (
            "methods",
            "datasets",
            "set",
            "price",
            "replay",
            "text_column",
            "no_header",
            "concept_labels",
            "controls",
            "overwrite",
        )
    }
    settings = make_settings(experiment, given | lists)
    if dry_run:
        typer.echo(forecast_report(forecast(settings), format))
        return
    finished = run_settings(settings)
    typer.echo(finished.table(format))
    _exit_if_failed(finished)


def judges(
    datasets: Annotated[
        list[str], Option("-d", "--dataset", metavar="NAME", help="One with people's concept labels. Repeat for more.")
    ],
    judge: Annotated[
        list[str] | None, Option(metavar=options.MODEL, help="Repeat for more. Default: the default judge.")
    ] = None,
    concept_sample: Annotated[int, Option(metavar="N", help="Training texts that each judge reads.")] = 100,
    data_dir: options.DataDir = None,
    base_url: options.BaseUrl = None,
    reasoning_effort: options.ReasoningEffort = None,
    precision: options.Precision = None,
    device: options.Device = None,
    price: options.Price = None,
    budget: options.Budget = None,
    max_calls: options.MaxCalls = None,
    cache_dir: options.CacheDir = None,
    format: Annotated[str, Option("--format", metavar="NAME", help="markdown, latex or json.")] = "markdown",
) -> None:
    """Measure how well judges and annotators agree with people's concept labels."""
    given = {name: value for name, value in locals().items() if name not in ("judge", "format")}

    from cbmbench.runner.judges import FORMATS, judges_table, score_judges
    from cbmbench.tables.formats import check_format

    check_format(format, FORMATS)
    typer.echo(judges_table(score_judges(judge or (), given), format))


def demo(
    llm: options.Llm = None,
    annotator: options.Annotator = None,
    judge: options.Judge = None,
    base_url: options.BaseUrl = None,
    reasoning_effort: options.ReasoningEffort = None,
    embedder: options.Embedder = None,
    out: options.Out = None,
    cache_dir: options.CacheDir = None,
) -> None:
    """Fit StructCBM and the probe on a small shipped data set, and show the concepts found."""
    given: dict[str, Any] = locals() | {"out": out or Path("runs", "demo")}

    from cbmbench.runner.run import run as run_experiment
    from cbmbench.tables.scores import concepts_table

    finished = run_experiment(Path(__file__).with_name("demo.yaml"), **given)
    typer.echo(finished.table())
    for cell in finished.cells:
        if cell["n_concepts"]:
            typer.echo(f"\nThe concepts that {cell['variant']} found:\n\n{concepts_table(Path(cell['path']))}")
    _exit_if_failed(finished)


def _exit_if_failed(finished: "Run") -> None:
    if any(cell["status"] == "failed" for cell in finished.cells):
        raise typer.Exit(1)
