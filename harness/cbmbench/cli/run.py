"""The commands that fit methods."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from cbmbench.cli.options import CacheDir, Format

if TYPE_CHECKING:
    from cbmbench.runs.results import Run

MODEL = "PROVIDER:MODEL"
Llm = Annotated[str | None, Option(metavar=MODEL, help="Default: local:HuggingFaceTB/SmolLM2-1.7B-Instruct.")]
Annotator = Annotated[
    str | None,
    Option(
        metavar=MODEL,
        help="Labels concepts for methods. Default: a hosted --llm, else local:google/flan-t5-base.",
    ),
]
Judge = Annotated[str | None, Option(metavar=MODEL, help="Scores concept F1. Default: local:google/flan-t5-base.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="The server of compatible: models.")]
Embedder = Annotated[str | None, Option(metavar="ID", help="Default: sentence-transformers/all-mpnet-base-v2.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run folder. Default: one under runs/.")]


def run(
    experiment: Annotated[Path | None, Argument(help="A YAML file of these options; those given here win.")] = None,
    methods: Annotated[list[str] | None, Option("-m", "--method", metavar="NAME", help="Repeat for more.")] = None,
    datasets: Annotated[
        list[str] | None,
        Option("-d", "--dataset", metavar="NAME", help="A name or a YAML config. Repeat for more."),
    ] = None,
    set: Annotated[list[str] | None, Option(metavar="METHOD.PARAM=VALUE", help="A method's parameter.")] = None,
    data_dir: Annotated[Path | None, Option(metavar="DIR", help="Read DIR/NAME/SPLIT.jsonl, not the hub.")] = None,
    shots: Annotated[str | None, Option(metavar="N|all", help="Training rows a class. Default: 10.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="Default: 0.")] = None,
    test_size: Annotated[int | None, Option(metavar="N", help="A stratified sample. Default: all rows.")] = None,
    eval_split: Annotated[str | None, Option(metavar="test|dev", help="Choose settings on dev.")] = None,
    llm: Llm = None,
    annotator: Annotator = None,
    judge: Judge = None,
    concept_sample: Annotated[
        int | None, Option(metavar="N", help="Texts that the judge reads. Default: 200; 0 skips it.")
    ] = None,
    base_url: BaseUrl = None,
    context_window: Annotated[
        int | None,
        Option(metavar="TOKENS", help="Cut prompts to this. Default: the model's, or 4096 if unknown."),
    ] = None,
    embedder: Embedder = None,
    precision: Annotated[str | None, Option(metavar="auto|fp32|bf16", help="auto is bf16 where native.")] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda or mps.")] = None,
    price: Annotated[
        list[str] | None,
        Option(metavar="[MODEL=]IN,OUT", help="Dollars a million tokens, over the price table."),
    ] = None,
    budget: Annotated[float | None, Option(metavar="USD", help="The most that the run folder may spend.")] = None,
    max_calls: Annotated[int | None, Option(metavar="N", help="The most requests that it may send.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, tokens and dollars; run nothing.")] = False,
    replay: Annotated[bool, Option("--replay", help="Use cached answers only.")] = False,
    concurrency: Annotated[int | None, Option(metavar="N", help="Hosted requests in flight. Default: 8.")] = None,
    out: Out = None,
    cache_dir: CacheDir = None,
    format: Format = "markdown",
) -> None:
    """Run methods on data sets, and print the table."""
    options: dict[str, Any] = dict(locals())
    for name in ("experiment", "dry_run", "format"):
        del options[name]

    from cbmbench.reporting.cost_tables import forecast_report
    from cbmbench.reporting.formats import check_format
    from cbmbench.runs.experiment import make_settings
    from cbmbench.runs.forecast import forecast
    from cbmbench.runs.runner import run_settings

    check_format(format)
    lists = {name: options[name] or None for name in ("methods", "datasets", "set", "price", "replay")}
    settings = make_settings(experiment, options | lists)
    if dry_run:
        typer.echo(forecast_report(forecast(settings), format))
        return
    finished = run_settings(settings)
    typer.echo(finished.table(format))
    _exit_if_failed(finished)


def demo(
    llm: Llm = None,
    annotator: Annotator = None,
    judge: Judge = None,
    base_url: BaseUrl = None,
    embedder: Embedder = None,
    out: Out = None,
    cache_dir: CacheDir = None,
) -> None:
    """Fit StructCBM and the probe on a small shipped data set, and show the concepts found."""
    options: dict[str, Any] = locals() | {"out": out or Path("runs", "demo")}

    from cbmbench.reporting.concepts_table import concepts_table
    from cbmbench.runs.runner import run as run_experiment

    finished = run_experiment(Path(__file__).with_name("demo.yaml"), **options)
    typer.echo(finished.table())
    for cell in finished.cells:
        if cell["n_concepts"]:
            typer.echo(f"\nThe concepts that {cell['variant']} found:\n\n{concepts_table(Path(cell['path']))}")
    _exit_if_failed(finished)


def _exit_if_failed(finished: "Run") -> None:
    if any(cell["status"] == "failed" for cell in finished.cells):
        raise typer.Exit(1)
