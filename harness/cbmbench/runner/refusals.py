"""Find the rows that a service refused to read."""

from collections.abc import Sequence
from dataclasses import replace

from cbmbench.api.llm import Request
from cbmbench.data.sampling import Sample
from cbmbench.errors import abridged
from cbmbench.models import tokens
from cbmbench.runner.context import CellContext

STEP = "find refused shots"
PROMPT = 'Reply with the word "read".\n\n{text}'
# A prompt may hold only a text's start.
START_TOKENS = 24


class RefusedShotsError(BaseException):
    """Unwinds a fit, so that it can start again without the shots that spoil every prompt they are in.

    It is no `Exception`, so that a method's own error handling lets it pass.
    """


class Refusals:
    """A context's `on_refusal`. `task` is the sample's, without the shots that the LLM refuses."""

    def __init__(self, sample: Sample, context: CellContext) -> None:
        self.task = sample.task
        self.can_refit = True
        self._sample = sample
        self._context = context
        self._is_refused: dict[str, bool] = {}

    def __call__(self, role: str, refused: Sequence[str], answered: Sequence[str]) -> None:
        sample, in_refused, in_answered = self._sample, *(_one_line(" ".join(side)) for side in (refused, answered))

        def is_suspect(text: str) -> bool:
            whole = _one_line(text[:10_000])
            part = whole if whole in in_refused else tokens.shorten(whole, START_TOKENS)
            return part in in_refused and part not in in_answered

        shots = list(filter(is_suspect, self.task.texts))
        if role == "llm" and self.can_refit and (shots := self._refused_alone(shots)):
            self._leave_out(shots)
        training = dict(zip(sample.task.texts, sample.train_numbers, strict=True))
        scored = zip(sample.evaluation, sample.scored_numbers, strict=True)
        rows = [f"training row {training[text]}" for text in shots]
        rows += [f"scored row {number}" for row, number in scored if is_suspect(row.text)]
        if rows:
            self._context.warn(f"The {'LLM' if role == 'llm' else role} refused to read {abridged(rows)}.")

    def _refused_alone(self, texts: Sequence[str]) -> list[str]:
        llm, new = self._context.llm, [text for text in texts if text not in self._is_refused]
        room = llm.room(Request(PROMPT, max_tokens=16))
        requests = [Request(PROMPT.format(text=llm.shorten(text, room)), max_tokens=16) for text in new]
        answers = llm.answer(requests, STEP, handles_refusals=True)
        self._is_refused |= {text: answer.refused for text, answer in zip(new, answers, strict=True)}
        return [text for text in texts if self._is_refused[text]]

    def _leave_out(self, shots: Sequence[str]) -> None:
        task = self.task
        kept = [(text, label) for text, label in zip(task.texts, task.labels, strict=True) if text not in shots]
        if {label for _, label in kept} != set(task.classes):
            return  # a class needs a shot, so its refusals stay unusable answers
        texts, labels = zip(*kept, strict=True)
        self.task = replace(task, texts=texts, labels=labels)
        numbers = dict(zip(self._sample.task.texts, self._sample.train_numbers, strict=True))
        rows = abridged(numbers[text] for text in shots)
        self._context.warn(f"The LLM refused to read training row {rows}, so this method was fitted without it.")
        raise RefusedShotsError


def _one_line(text: str) -> str:
    return " ".join(text.split())
