"""What a run can be asked for. The command line, experiment files and `cbmbench.run` share these names."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)

DEFAULT_LLM = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_ANNOTATOR = "local:google/flan-t5-large"
DEFAULT_JUDGE = "local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
DEFAULT_EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _seeds(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else _listed(value)


def _columns(value: Any) -> Any:
    """A column may be given by its number. One column is always a string, so that its cell has one id."""
    names = list(dict.fromkeys(str(name) if type(name) is int else name for name in _listed(value)))
    return names if len(names) > 1 else next(iter(names), None)


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class MethodEntry(_Strict):
    """`grid` makes one variant for each combination of its values."""

    method: str
    label: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


def _entries(value: Any) -> Any:
    return [{"method": entry} if isinstance(entry, str) else entry for entry in _listed(value)]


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
    shots: PositiveInt | Literal["all"] = 10
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_seeds), Field(min_length=1)] = [0]
    test_size: PositiveInt | None = None
    eval_split: Literal["test", "dev"] = "test"
    rows_from: Path | None = None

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
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    device: str = "auto"

    price: Annotated[list[str], BeforeValidator(_listed)] = []
    budget: Annotated[float, Field(ge=0)] | None = None
    max_calls: NonNegativeInt | None = None
    replay: bool = False
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 8

    jobs: PositiveInt = 1
    scheduler: str | None = None

    out: Path | None = None
    cache_dir: Path | None = None

    @field_validator("llm", "annotator", "judge")
    @classmethod
    def _provider_and_model(cls, value: str | None) -> str | None:
        if value is not None and not all(value.partition(":")):
            raise ValueError(f"write PROVIDER:MODEL, such as openai:gpt-6-luna or {DEFAULT_LLM}, not '{value}'")
        return value

    @field_validator("shots", mode="before")
    @classmethod
    def _number_or_all(cls, value: Any) -> Any:
        if value != "all" and not (str(value).isdecimal() and int(value) > 0):
            raise ValueError(f"give a positive number or 'all', not '{value}'")
        return value

    def model_for(self, role: str) -> str:
        """The PROVIDER:MODEL of 'llm', 'annotator' or 'judge'."""
        if role == "annotator" and self.annotator is None:
            return DEFAULT_ANNOTATOR if self.llm.startswith("local:") else self.llm
        return getattr(self, role)
