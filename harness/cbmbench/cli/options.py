"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MODEL = "PROVIDER:MODEL"

CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="The cache. Default: CBMBENCH_CACHE_DIR, or the user's cache folder."),
]
Format = Annotated[str, Option("--format", metavar="NAME", help="markdown, latex, csv or json.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run folder. Default: one under runs/.")]
Set = Annotated[list[str] | None, Option(metavar="METHOD.PARAM=VALUE", help="A method's parameter.")]

Model = Annotated[
    Path, Argument(metavar="MODEL", help="What fit wrote, a run folder, a cell's folder or its model folder.")
]
WhichMethod = Annotated[str | None, Option("-m", "--method", metavar="NAME", help="Which method or variant of a run.")]
WhichDataset = Annotated[str | None, Option("-d", "--dataset", metavar="NAME", help="Which data set of a run.")]
WhichSeed = Annotated[int | None, Option("--seed", metavar="N", help="Which seed of a run.")]
WhichShots = Annotated[str | None, Option("--shots", metavar="N|all", help="Which shots of a run.")]
Runs = Annotated[list[Path], Argument(metavar="RUN...")]

RowsFrom = Annotated[Path | None, Option(metavar="RUN", help="Use that run's rows, found by their hashes.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="Read DIR/NAME/SPLIT.jsonl, not the hub.")]
TextColumn = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A data file's column of texts. Repeat to join several. Default: text."),
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="Its column of classes. Default: label.")]
NoHeader = Annotated[bool, Option("--no-header", help="The file has no header; name its columns by number, from 1.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="A data file's encoding. Default: utf-8.")]

Llm = Annotated[str | None, Option(metavar=MODEL, help="Default: local:HuggingFaceTB/SmolLM2-1.7B-Instruct.")]
Annotator = Annotated[
    str | None,
    Option(metavar=MODEL, help="Labels concepts for methods. Default: a hosted --llm, or local:google/flan-t5-large."),
]
Judge = Annotated[
    str | None,
    Option(metavar=MODEL, help="Checks concepts. Default: local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0."),
]
ReasoningEffort = Annotated[
    str | None,
    Option(metavar="LEVEL", help="How much a hosted LLM thinks: none, minimal, low, medium, high, xhigh or max."),
]
ContextWindow = Annotated[
    int | None, Option(metavar="TOKENS", help="Cut prompts to this. Default: the model's, or 4096 if unknown.")
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="The server of compatible: models.")]
Embedder = Annotated[str | None, Option(metavar="ID", help="Default: sentence-transformers/all-mpnet-base-v2.")]
Precision = Annotated[str | None, Option(metavar="auto|fp32|bf16|int8", help="auto is bf16 where native.")]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda or mps.")]

Price = Annotated[
    list[str] | None, Option(metavar="[MODEL=]IN,OUT", help="Dollars a million tokens, over the price table.")
]
PriceAs = Annotated[str | None, Option(metavar=MODEL, help="Estimate what the same tokens would cost there.")]
PriceOfThat = Annotated[str | None, Option(metavar="IN,OUT", help="That model's dollars a million tokens.")]
Budget = Annotated[float | None, Option(metavar="USD", help="The most that may be spent.")]
MaxCalls = Annotated[int | None, Option(metavar="N", help="The most requests that may be sent.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Hosted requests in flight. Default: 8.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate calls, tokens and dollars; run nothing.")]
Replay = Annotated[bool, Option("--replay", help="Use cached answers only.")]

Jobs = Annotated[int | None, Option(metavar="N", help="Cells at once on this machine. Default: 1.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace what may hold someone's work.")]
