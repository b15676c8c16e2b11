"""One LLM call a text."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from cbmbench import Context, Estimate, InputError, Method, Params, Predictions, Request, Task, Traits
from cbmbench_methods.llm_classifier.labels import read_label
from cbmbench_methods.toolkit import SHORTEST_SHOT_TOKENS, Groups, fit_shots, fit_texts, one_line, prompt_file

ROOM_FOR_WRAPPING = 16


class LLMParams(Params):
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0


def _either(classes: Sequence[str]) -> str:
    names = [f'"{name}"' if "," in name or " or " in name else name for name in classes]
    return f"{', '.join(names[:-1])} or {names[-1]}"


class Direct(Method[LLMParams]):
    params_type = LLMParams
    traits = Traits(few_shot=True, predicts_without_llm=False, classifier_free=True)
    shows_shots: ClassVar[bool] = False

    def check(self, task: Task, context: Context) -> None:
        type(self)(self.params).fit(task, context)  # fitting only lays out the prompt

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        fitted = type(self)(self.params)
        fitted.fit(task, context)
        return Estimate(predict=[context.llm.estimate(fitted.requests(texts, context), "classify")])

    def fit(self, task: Task, context: Context) -> None:
        self._description = task.description
        self._classes: Sequence[str] = task.classes
        self._shots: Groups = []
        room = context.llm.room(self._request([], ""))
        if room < SHORTEST_SHOT_TOKENS:
            raise InputError(
                f"The names of {len(task.classes)} classes leave no room for a text in the LLM's context. "
                "Choose an LLM with a longer context, or give its true size with --context-window."
            )
        if self.shows_shots:
            # Sized from the shots, not the test texts, so that every text gets the same prompt.
            longest = max(map(context.llm.count_tokens, task.texts))
            reserve = max(min(2 * longest, room // 4), SHORTEST_SHOT_TOKENS)
            groups = [task.texts_of(label) for label in task.classes]
            self._shots = fit_shots(groups, lambda shots: self._request(shots, ""), context, reserve)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        label_in = partial(read_label, classes=self._classes)
        answers = context.llm.ask(self.requests(texts, context), "classify", accept=label_in)
        return Predictions([label_in(answer.text) if answer.usable else None for answer in answers])

    def save(self, folder: Path) -> None:
        prompt = {"description": self._description, "shots": self._shots}
        (folder / "prompt.json").write_text(json.dumps(prompt), encoding="utf-8")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        prompt = json.loads((folder / "prompt.json").read_bytes())
        self._description, self._shots, self._classes = prompt["description"], prompt["shots"], classes

    def requests(self, texts: Sequence[str], context: Context) -> list[Request]:
        fitted = fit_texts(texts, self._request(self._shots, ""), context)
        return [self._request(self._shots, text) for text in fitted]

    def _request(self, shots: Groups, text: str) -> Request:
        prompt = prompt_file(__file__, "classify")
        return Request(
            prompt.format(description=self._description, classes=_either(self._classes), text=text),
            choices=self._classes,
            temperature=self.params.temperature,
            max_tokens=max(len(name.encode()) for name in self._classes) + ROOM_FOR_WRAPPING,
        )


class InContext(Direct):
    shows_shots = saves_texts = True

    def _request(self, shots: Groups, text: str) -> Request:
        """Shots are earlier turns of the chat: inside one message, a small model repeats one class."""
        turn, instruction = prompt_file(__file__, "turn"), prompt_file(__file__, "instruction")
        # Classes alternate, so that the last examples do not all pull towards one class.
        examples = [
            (turn.format(text=one_line(shot)), label)
            for one_each in zip_longest(*shots)
            for label, shot in zip(self._classes, one_each, strict=True)
            if shot is not None
        ]
        return replace(
            super()._request(shots, text),
            prompt=turn.format(text=text),
            system=instruction.format(description=self._description, classes=_either(self._classes)),
            examples=examples,
        )
