"""Find the rows that a service refused to read."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from cbmbench.api.llm import Request
from cbmbench.api.method import Task
from cbmbench.errors import CbmbenchError, abridged
from cbmbench.models import tokens
from cbmbench.workspace.context import CellContext

T = TypeVar("T")

STEP = "find refused shots"
PROMPT = 'Reply with the word "read".\n\n{text}'
# A prompt may hold only a text's start.
START_TOKENS = 24


class _RefusedShots(BaseException):
    """Unwinds a fit, so that it can start again without the shots that spoil every prompt they are in.

    It is no `Exception`, so that a method's own error handling lets it pass.
    """


class Refusals:
    """Becomes the context's `on_refusal`. `task` loses the shots that the LLM refuses."""

    def __init__(self, task: Task, numbers: Sequence[int], scored: Mapping[int, str], context: CellContext) -> None:
        """Messages name the shots by their `numbers`, and the `scored` texts by their keys."""
        self.task = task
        self._numbers = dict(zip(task.texts, numbers, strict=True))
        self._scored = scored
        self._context = context
        self._is_refused: dict[str, bool] = {}
        self._can_refit = False
        context.on_refusal = self

    def retrying(self, work: Callable[[], T]) -> T:
        """`work` fits on `task`, and starts again whenever that has lost a shot."""
        self._can_refit = True
        try:
            while True:
                self._context.tracker.answer_counts.clear()
                with suppress(_RefusedShots):
                    return work()
        finally:
            self._can_refit = False

    def __call__(self, role: str, refused: Sequence[str], answered: Sequence[str]) -> None:
        in_refused, in_answered = (_one_line(" ".join(side)) for side in (refused, answered))

        def is_suspect(text: str) -> bool:
            whole = _one_line(text[:10_000])
            part = whole if whole in in_refused else tokens.shorten(whole, START_TOKENS)
            return part in in_refused and part not in in_answered

        shots = list(filter(is_suspect, self.task.texts))
        if role == "llm" and self._can_refit and (shots := self._refused_alone(shots)):
            self._leave_out(shots)
        rows = [f"training row {self._numbers[text]}" for text in shots]
        rows += [f"scored row {number}" for number, text in self._scored.items() if is_suspect(text)]
        if rows:
            self._context.warn(f"The {'LLM' if role == 'llm' else role} refused to read {abridged(rows)}.")

    def _refused_alone(self, texts: Sequence[str]) -> list[str]:
        llm, new = self._context.chat_client(), [text for text in texts if text not in self._is_refused]
        room = llm.room(Request(PROMPT, max_tokens=16))
        requests = [Request(PROMPT.format(text=llm.shorten(text, room)), max_tokens=16) for text in new]
        answers = llm.answer(requests, STEP, handles_refusals=True)
        self._is_refused |= {text: answer.refused for text, answer in zip(new, answers, strict=True)}
        return [text for text in texts if self._is_refused[text]]

    def _leave_out(self, shots: Sequence[str]) -> None:
        task = self.task
        kept = [(text, label) for text, label in zip(task.texts, task.labels, strict=True) if text not in shots]
        cause = f"The LLM refused to read training row {abridged(self._numbers[text] for text in shots)}"
        if emptied := set(task.classes) - {label for _, label in kept}:
            raise CbmbenchError(
                f"{cause}, which leaves {abridged(sorted(emptied))} no shot. Give more --shots, or another seed."
            )
        texts, labels = zip(*kept, strict=True)
        self.task = replace(task, texts=texts, labels=labels)
        self._context.warn(f"{cause}, so this method was fitted without it.")
        raise _RefusedShots


def _one_line(text: str) -> str:
    return " ".join(text.split())
