"""What a run can be asked for. Each setting is declared once, with its flag and with what it shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cbmbench.errors import InputError

DEFAULT_METHOD = "anchorcbm"
DEFAULT_LLM = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_ANNOTATOR = "local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
DEFAULT_JUDGE = "local:google/flan-t5-large"
DEFAULT_EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
SMALL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OWN_UNLABELLED = 1000  # the most of a user's rows without a label that a final model learns from

UNSURE_BELOW = 0.7
MODEL = "PROVIDER:MODEL"
# Sets of commands.
FITTING = "run fit reproduce"
SPENDING = f"{FITTING} judges predict explain"
READING = "run fit predict concepts"

Shots = PositiveInt | Literal["all"]


class JudgeSample(NamedTuple):
    """The judge reads so many scored `texts` for at most so many `concepts`, and the reasons of so many texts."""

    texts: int
    concepts: int | None
    reasons: int


# A local judge takes its time for each pair, while a hosted one reads a table in a call.
LOCAL_JUDGE_SAMPLE, HOSTED_JUDGE_SAMPLE = JudgeSample(40, 10, 100), JudgeSample(200, None, 200)


@dataclass(frozen=True)
class Flag:
    """A setting's option on these `commands`, and what the setting `shapes`, as words:

    rows, answers: the id of a cell, where the setting is given; reading: how a data file is read; models: which models
    run, and how; saved: a saved model keeps it; outcome: a cell goes stale with it, whatever else shows the change.
    """

    help: str
    metavar: str | None = None
    commands: str = "run"
    shapes: str = ""
    names: str = ""
    repeats: bool = False


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _separated(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else _listed(value)


def _columns(value: Any) -> Any:
    """A column may be given by its number. One column is always a string, so that its cell has one id."""
    names = list(dict.fromkeys(str(name) if type(name) is int else name for name in _listed(value)))
    return names if len(names) > 1 else next(iter(names), None)


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class MethodEntry(_Strict):
    """`grid` makes one variant for each combination of its values. `per_dataset` has `params` by data set."""

    method: Any
    label: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    per_dataset: dict[Annotated[str, Field(coerce_numbers_to_str=True)], dict[str, Any]] = {}

    @field_validator("method")
    @classmethod
    def _name_or_class(cls, value: Any) -> Any:
        from cbmbench.api.method import Method

        if not isinstance(value, str) and not (isinstance(value, type) and issubclass(value, Method)):
            raise ValueError("give a method's name, path/to/file.py:Class, or a subclass of cbmbench.Method")
        return value


def _entries(value: Any) -> Any:
    return [entry if isinstance(entry, Mapping | MethodEntry) else {"method": entry} for entry in _listed(value)]


Listed, Column = BeforeValidator(_listed), BeforeValidator(_columns)
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_separated), Field(min_length=1)]
ConceptSource = Annotated[Literal["dataset"] | Path | None, Field(union_mode="left_to_right")]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Settings(_Strict):
    """The command line, experiment files and `cbmbench.run` share these names."""

    # fmt: off
    methods: Annotated[list[MethodEntry], BeforeValidator(_entries), Flag(
        "A name, or path/to/file.py:Class. Repeat for more.", "NAME", names="-m --method", repeats=True)] = []
    datasets: Annotated[list[str | Path], Listed, Flag(
        "A name, a YAML config or a data file. Repeat for more.", "NAME", names="-d --dataset", repeats=True)] = []
    set: Annotated[list[str], Listed, Flag("A method's parameter.", "METHOD.PARAM=VALUE", FITTING, repeats=True)] = []
    data_dir: Annotated[Path | None, Flag(
        "Read DIR/NAME/SPLIT.jsonl, not the hub.", "DIR", f"{FITTING} judges concepts report")] = None
    text_column: Annotated[str | list[str] | None, Column, Flag(
        "A data file's column of texts. Repeat to join several. Default: text.", "NAME", READING, "rows reading",
        repeats=True)] = None
    label_column: Annotated[str | None, Column, Flag(
        "Its column of classes. Default: label.", "NAME", "run fit", "rows reading")] = None
    test_file: Annotated[Path | None, Flag("Default: 30% of the data file.", "FILE", shapes="rows")] = None
    no_header: Annotated[bool, Flag(
        "The file has no header; name its columns by number, from 1.", None, READING, "rows reading")] = False
    encoding: Annotated[str | None, Flag("A data file's encoding. Default: utf-8.", "NAME", READING, "reading")] = None
    shots: Annotated[Shots | tuple[Shots, ...], Flag(
        "Training rows a class; 1,5,10 sweeps. Default: 10.", "N|all")] = 10
    seeds: Annotated[Seeds, Flag("Default: 0.", "0,1,2")] = [0]
    test_size: Annotated[PositiveInt | None, Flag(
        "A stratified sample. Default: all rows.", "N", "run reproduce")] = None
    shots_seed: Annotated[PositiveInt | None, Flag(
        "Every seed gets the shots of this one. Default: its own.", "N", shapes="rows")] = None
    eval_split: Annotated[Literal["test", "dev"], Flag("Choose settings on dev.", "test|dev")] = "test"
    rows_from: Annotated[Path | None, Flag(
        "Use that run's rows, found by their hashes.", "RUN", "run reproduce")] = None
    unlabelled: Annotated[NonNegativeInt, Flag("Add variants that also get N training texts without labels.", "N")] = 0
    concepts: Annotated[ConceptSource, Flag("One concept list for every method that takes one.", "dataset|FILE")] = None
    concept_labels: Annotated[bool, Flag("Add variants that learn from people's concept labels.")] = False
    controls: Annotated[bool, Flag("Run concept methods again with irrelevant and with shuffled concepts.")] = False

    llm: Annotated[str, Flag(f"Default: {DEFAULT_LLM}.", MODEL, "run fit demo", "models saved")] = DEFAULT_LLM
    annotator: Annotated[str | None, Flag(
        f"Labels concepts for methods. Default: a hosted --llm, or {DEFAULT_ANNOTATOR}.", MODEL, "run fit demo",
        "models saved")] = None
    judge: Annotated[str, Flag(
        f"Checks concepts. Default: {DEFAULT_JUDGE}.", MODEL, "run fit demo", "models")] = DEFAULT_JUDGE
    concept_sample: Annotated[NonNegativeInt | None, Flag(
        "Test texts that the judge reads for every concept. Default: a sample; 0 also skips the check.", "N",
        "run reproduce")] = None
    no_check: Annotated[bool, Flag("Score concepts, but not reasons, and skip the check.", shapes="outcome")] = False
    # Not saved: a model from someone else must not decide where an API key goes.
    base_url: Annotated[str | None, Flag(
        "The server of compatible: models.", "URL", f"{SPENDING} demo", "models")] = None
    reasoning_effort: Annotated[Effort | None, Flag(
        "How much a hosted LLM thinks: none, minimal, low, medium, high, xhigh or max.", "LEVEL",
        f"{FITTING} judges demo", "answers models saved")] = None
    context_window: Annotated[PositiveInt | None, Flag(
        "Cut prompts to this. Default: the model's, or 4096 if unknown.", "TOKENS", "run fit", "models saved")] = None
    embedder: Annotated[str, Flag(f"Default: {DEFAULT_EMBEDDER}.", "ID", "run demo", "models saved")] = DEFAULT_EMBEDDER
    precision: Annotated[Literal["auto", "fp32", "bf16", "int8"], Flag(
        "auto is bf16 where native.", "auto|fp32|bf16|int8", f"{SPENDING} concepts", "models")] = "auto"
    int8_embedder: Annotated[bool, Flag("A frozen BERT runs in ONNX Runtime.", commands="", shapes="models")] = False
    device: Annotated[str, Field(validate_default=True), Flag(
        "auto, cpu, cuda or mps.", "NAME", f"{SPENDING} concepts report", "models")] = "auto"

    price: Annotated[list[str], Listed, Flag(
        "Dollars a million tokens, over the price table.", "[MODEL=]IN,OUT", SPENDING, "models", repeats=True)] = []
    service_tier: Annotated[Literal["flex"] | None, Flag(
        "Half the price and slower, where the service has it.", "flex", SPENDING, "models")] = None
    budget: Annotated[float | None, Field(ge=0), Flag("The most that may be spent.", "USD", SPENDING, "models")] = None
    max_calls: Annotated[NonNegativeInt | None, Flag("The most requests that may be sent.", "N", SPENDING)] = None
    replay: Annotated[bool, Flag("Use cached answers only.", None, FITTING, "models")] = False
    concurrency: Annotated[int, Field(ge=1, le=1000), Flag(
        "Hosted requests in flight. Default: 8.", "N", f"{FITTING} predict", "models")] = 8
    jobs: Annotated[PositiveInt, Flag("Cells at once on this machine. Default: 1.", "N", "run reproduce")] = 1
    scheduler: Annotated[str | None, Flag("Run the cells on this Dask cluster.", "ADDRESS", "run reproduce")] = None
    out: Annotated[Path | None, Flag("The run folder. Default: one under runs/.", "RUN", "run reproduce demo")] = None
    overwrite: Annotated[bool, Flag(
        "Also replace what may hold someone's work.", None, f"{FITTING} predict concepts report pack")] = False
    cache_dir: Annotated[Path | None, Flag(
        "The cache. Default: CBMBENCH_CACHE_DIR, or the user's cache folder.", "DIR",
        f"{SPENDING} concepts report demo cache pack cost export")] = None
    # fmt: on

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {key: next(m for m in field.metadata if isinstance(m, Flag)) for key, field in cls.model_fields.items()}

    @classmethod
    def shaping(cls, what: str) -> dict[str, bool]:
        """The keys of the settings that shape it, in their order, as pydantic's `include` takes them."""
        return {key: True for key, flag in cls.flags().items() if what in flag.shapes.split()}

    @field_validator("llm", "annotator", "judge")
    @classmethod
    def _provider_and_model(cls, value: str | None) -> str | None:
        if value is not None and not all(value.partition(":")):
            raise ValueError(f"write PROVIDER:MODEL, such as openai:gpt-6-luna or {DEFAULT_LLM}, not '{value}'")
        return value

    @field_validator("device")
    @classmethod
    def _int8_on_the_cpu(cls, value: str, earlier: ValidationInfo) -> str:
        """A saved model or a paper's scale can ask for int8 on a machine with a GPU."""
        return "cpu" if value == "auto" and earlier.data.get("precision") == "int8" else value

    @field_validator("shots", mode="before")
    @classmethod
    def _number_or_all(cls, value: Any) -> Any:
        counts = _separated(value)
        if not counts or any(count != "all" and not (str(count).isdecimal() and int(count) > 0) for count in counts):
            raise ValueError(f"give a positive number or 'all', or several such as 1,5,10; not '{value}'")
        distinct = tuple(dict.fromkeys(count if count == "all" else int(count) for count in counts))
        return distinct if len(distinct) > 1 else distinct[0]

    def for_each_shots(self) -> list["Settings"]:
        return [self.model_copy(update={"shots": count}) for count in _listed(self.shots)]

    @property
    def cell_shots(self) -> Shots:
        """A cell has one number of shots."""
        if isinstance(self.shots, tuple):
            raise InputError("Only 'run' takes several numbers of shots. Give one.")
        return self.shots

    @property
    def judge_sample(self) -> JudgeSample:
        if self.concept_sample is not None:
            return JudgeSample(self.concept_sample, None, self.concept_sample)
        return LOCAL_JUDGE_SAMPLE if self.judge.startswith("local:") else HOSTED_JUDGE_SAMPLE

    def model_for(self, role: str) -> str:
        """The PROVIDER:MODEL of 'llm', 'annotator' or 'judge'."""
        if role == "annotator" and self.annotator is None:
            return DEFAULT_ANNOTATOR if self.llm.startswith("local:") else self.llm
        return getattr(self, role)


# fmt: off
class FitSettings(Settings):
    """The settings of `fit`, which trains on every row and so takes the quicker embedder."""

    shots: Annotated[Shots, Flag("")] = "all"
    unlabelled: Annotated[NonNegativeInt, Flag(
        f"The most rows without a label to learn from. Default: {OWN_UNLABELLED}.", "N", "fit")] = OWN_UNLABELLED
    concepts: Annotated[ConceptSource, Flag("Use these concepts as they are.", "FILE|dataset", "fit")] = None
    concept_sample: Annotated[NonNegativeInt | None, Flag("0 skips the concept check.", "0", "fit")] = None
    embedder: Annotated[str, Flag(f"Default: {SMALL_EMBEDDER}.", "ID", "fit", "models saved")] = SMALL_EMBEDDER
    folds: Annotated[int | None, Field(ge=1, le=100), Flag(
        "1 holds out a fifth. Default: 5, if affordable.", "N", "fit", "outcome")] = None
    unsure_below: Annotated[float, Field(ge=0, le=1), Flag(
        f"A lower confidence is unsure. Default: {UNSURE_BELOW}.", "P", "fit", "outcome")] = UNSURE_BELOW

    @model_validator(mode="before")
    @classmethod
    def _quick_to_predict(cls, given: Any) -> Any:
        """Unless a precision or a GPU is asked for."""
        is_free = given.get("precision", "auto") in ("auto", "int8") and given.get("device", "auto") in ("auto", "cpu")
        return {"int8_embedder": is_free} | given
# fmt: on
