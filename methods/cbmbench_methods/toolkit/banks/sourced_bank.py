"""A bank from either source or both: C3M's proposed concepts first, then CT-CBM's discovered ones."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from cbmbench import Context, Estimate, InputError, Task
from cbmbench_methods.toolkit.banks.bank import Bank, BankParams, annotate, training_labels
from cbmbench_methods.toolkit.banks.topic_requests import naming_request, topic_requests
from cbmbench_methods.toolkit.banks.topics import TopicBank
from cbmbench_methods.toolkit.libraries import with_unique_names
from cbmbench_methods.toolkit.proposals import LONG_NAMES

Source = Literal["topics", "c3m", "union"]


class SourceParams(BankParams):
    source: Source | None = None
    max_topic_concepts: PositiveInt = 100

    def uses_topics(self, task: Task) -> bool:
        if task.concepts:
            return False
        return self.source != "c3m" if self.source else self.bank is None

    def uses_c3m_bank(self, task: Task) -> bool:
        if task.concepts:
            return True
        return self.source != "topics" if self.source else self.bank is not None


def check_sources(task: Task, params: SourceParams, context: Context) -> None:
    if params.bank and not params.uses_c3m_bank(task):
        raise InputError("source=topics would ignore the given bank. Leave out source, or set it to union.")
    if params.uses_c3m_bank(task):
        context.require("annotator")
        Bank(task, params, context).check()
    if params.uses_topics(task):
        if find_spec("umap") is None:
            raise InputError("The topics extra is missing. In cbmbench's folder, run: pip install '.[topics]'")
        context.require("llm", "embedder")


def estimate_sources(
    task: Task, labelled: Sequence[Sequence[str]], texts: Sequence[str], params: SourceParams, context: Context
) -> Estimate:
    """`labelled` are the groups of texts that fitting labels; `texts` are those to predict."""
    estimate = Bank(task, params, context).estimate(labelled, texts) if params.uses_c3m_bank(task) else Estimate()
    if not params.uses_topics(task):
        return estimate
    least, most = estimate.n_concepts or (1, 0)
    llm = context.llm
    listing = llm.estimate(topic_requests([text for group in labelled for text in group], context), "list topics")
    naming = llm.estimate([naming_request(LONG_NAMES * 2)], "name concepts")
    one_text = llm.estimate(topic_requests([max(texts, key=llm.count_tokens)], context), "list topics")
    return replace(
        estimate,
        fit=[*estimate.fit, listing, naming.times(0, params.max_topic_concepts)],
        bank_labels=[*estimate.bank_labels, one_text],
        n_concepts=(least, most + params.max_topic_concepts),
    )


class SourcedBank:
    def __init__(self, task: Task, params: SourceParams, context: Context) -> None:
        most = params.max_topic_concepts
        self._topics = TopicBank.discover(task.texts, most, context) if params.uses_topics(task) else None
        self._proposed = Bank(task, params, context).concepts() if params.uses_c3m_bank(task) else []
        self.concepts = with_unique_names([*self._proposed, *(self._topics.concepts if self._topics else [])])

    def training_labels(self, task: Task, groups: Sequence[Sequence[str]], context: Context) -> dict[str, np.ndarray]:
        """For each text of the groups."""
        by_text: dict[str, np.ndarray] = {}
        for texts in groups:
            rows = (
                training_labels(task, texts, self.concepts, context) if task.concepts else self.labels(texts, context)
            )
            by_text |= zip(texts, rows, strict=True)
        return by_text

    def labels(self, texts: Sequence[str], context: Context, columns: Sequence[int] | None = None) -> np.ndarray:
        """Whether each text shows each concept, or those at these positions."""
        columns = range(len(self.concepts)) if columns is None else columns
        proposed = [column for column in columns if column < len(self._proposed)]
        found: dict[int, np.ndarray] = {}
        if proposed:
            found |= zip(proposed, annotate(texts, [self._proposed[at] for at in proposed], context).T, strict=True)
        if self._topics and len(proposed) < len(columns):
            found |= enumerate(self._topics.labels(texts, context).T, start=len(self._proposed))
        return np.stack([found[column] for column in columns], axis=1)
