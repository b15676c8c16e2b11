"""What a run can be asked for. The command line, experiment files and `cbmbench.run` share these names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from cbmbench.api.method import Method
from cbmbench.errors import InputError
from cbmbench.metrics.calibration import UNSURE_BELOW

DEFAULT_LLM = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_ANNOTATOR = "local:google/flan-t5-large"
DEFAULT_JUDGE = "local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
DEFAULT_EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
SMALL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OWN_UNLABELLED = 1000  # the most of a user's rows without a label that a final model learns from

Shots = PositiveInt | Literal["all"]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _separated(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else _listed(value)


def _columns(value: Any) -> Any:
    """A column may be given by its number. One column is always a string, so that its cell has one id."""
    names = list(dict.fromkeys(str(name) if type(name) is int else name for name in _listed(value)))
    return names if len(names) > 1 else next(iter(names), None)


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
        if not isinstance(value, str) and not (isinstance(value, type) and issubclass(value, Method)):
            raise ValueError("give a method's name, path/to/file.py:Class, or a subclass of cbmbench.Method")
        return value


def _entries(value: Any) -> Any:
    return [entry if isinstance(entry, Mapping | MethodEntry) else {"method": entry} for entry in _listed(value)]


class Settings(_Strict):
    methods: Annotated[list[MethodEntry], BeforeValidator(_entries)] = []
    datasets: Annotated[list[str | Path], BeforeValidator(_listed)] = []
    set: Annotated[list[str], BeforeValidator(_listed)] = []

    data_dir: Path | None = None
    test_file: Path | None = None
    text_column: Annotated[str | list[str] | None, BeforeValidator(_columns)] = None
    label_column: Annotated[str | None, BeforeValidator(_columns)] = None
    no_header: bool = False
    encoding: str | None = None
    shots: Shots | tuple[Shots, ...] = 10
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_separated), Field(min_length=1)] = [
        0
    ]
    test_size: PositiveInt | None = None
    eval_split: Literal["test", "dev"] = "test"
    rows_from: Path | None = None
    unlabelled: NonNegativeInt = 0

    concepts: Annotated[Literal["dataset"] | Path | None, Field(union_mode="left_to_right")] = None
    concept_labels: bool = False
    controls: bool = False

    llm: str = DEFAULT_LLM
    annotator: str | None = None
    judge: str = DEFAULT_JUDGE
    concept_sample: NonNegativeInt = 200
    base_url: str | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    context_window: PositiveInt | None = None
    embedder: str = DEFAULT_EMBEDDER
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    device: str = Field("auto", validate_default=True)

    price: Annotated[list[str], BeforeValidator(_listed)] = []
    budget: Annotated[float, Field(ge=0)] | None = None
    max_calls: NonNegativeInt | None = None
    replay: bool = False
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 8

    jobs: PositiveInt = 1
    scheduler: str | None = None

    out: Path | None = None
    overwrite: bool = False
    cache_dir: Path | None = None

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

    def model_for(self, role: str) -> str:
        """The PROVIDER:MODEL of 'llm', 'annotator' or 'judge'."""
        if role == "annotator" and self.annotator is None:
            return DEFAULT_ANNOTATOR if self.llm.startswith("local:") else self.llm
        return getattr(self, role)


class FitSettings(Settings):
    """Of `fit`, which trains on every row and so takes the quicker embedder."""

    shots: Shots = "all"
    embedder: str = SMALL_EMBEDDER
    unlabelled: NonNegativeInt = OWN_UNLABELLED
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    unsure_below: Annotated[float, Field(ge=0, le=1)] = UNSURE_BELOW
