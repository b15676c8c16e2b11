"""What a method expects to ask of its models. Every pair is (least, most)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

Range = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Work:
    """One step's use of one model. Get it from `context.llm.estimate` or `context.annotator.estimate`."""

    step: str
    model: str
    calls: Range
    judgements: Range
    input_tokens: Range
    output_tokens: Range

    def times(self, least: int, most: int) -> "Work":
        def scaled(pair: Range) -> Range:
            return pair[0] * least, pair[1] * most

        return replace(
            self,
            calls=scaled(self.calls),
            judgements=scaled(self.judgements),
            input_tokens=scaled(self.input_tokens),
            output_tokens=scaled(self.output_tokens),
        )


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """`Estimate()` says that a method calls no LLM.

    `n_concepts` sizes the judge's work, and `bank_labels` is the most that `bank_labels` asks for one text.
    """

    fit: Sequence[Work] = ()
    predict: Sequence[Work] = ()
    bank_labels: Sequence[Work] = ()
    n_concepts: Range | None = None
