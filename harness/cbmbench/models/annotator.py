"""Who says whether a concept is in a text: a hosted LLM table by table, or a local model pair by pair."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbmbench.api.context import Annotator, Screen, TextsAndConcepts
from cbmbench.api.llm import Request, Work
from cbmbench.files import digest, read_text
from cbmbench.models import tokens
from cbmbench.models.backend import AnswerSink, Pair
from cbmbench.models.client import CachedClient, ChatClient

PAIR_PROMPT = read_text(Path(__file__).parent / "prompts" / "judge_pair.txt").strip()
TABLE_PROMPT = read_text(Path(__file__).parent / "prompts" / "judge_table.txt").strip()
# These seldom say yes outright. results/truth/README.md has the measurements behind the margins.
YES_MARGINS = {
    "google/flan-t5-base": -1.5,
    "google/flan-t5-large": -0.5,
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0": -2.0,
}
TEXTS_PER_CALL = 20
CONCEPTS_PER_CALL = 10
TOKENS_PER_ROW = 8


def annotator_for(client: CachedClient) -> "PairAnnotator | TableAnnotator":
    return PairAnnotator(client) if client.identity.is_local else TableAnnotator(client)


def margin(score: Sequence[float], model: str) -> float:
    """A score is yes's or entailment's lead in logits, or the logits of (entailment, neutral, contradiction)."""
    return score[0] - max(score[1:], default=YES_MARGINS.get(model, 0.0))


def verdict(score: Sequence[float], model: str) -> int:
    return int(margin(score, model) > 0) if len(score) == 1 else 1 - int(np.argmax(score))


class PairAnnotator(Annotator):
    is_local = True

    def __init__(self, client: CachedClient) -> None:
        self._client = client

    def annotate(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        scores = self.scores(groups, step)
        model = self._client.identity.hub_name
        return [
            np.array(
                [verdict(scores[text, concept], model) for text in texts for concept in concepts], dtype=int
            ).reshape(len(texts), len(concepts))
            for texts, concepts in groups
        ]

    def screen(self, screens: Sequence[Screen], step: str) -> list[bool]:
        hits: list[list[bool]] = [[] for _ in screens]
        while True:
            groups = [
                (_next_texts(screen, read), [screen.description]) for screen, read in zip(screens, hits, strict=True)
            ]
            if not (scores := self.scores(groups, step)):
                return [sum(read) >= screen.least for screen, read in zip(screens, hits, strict=True)]
            if any(len(score) > 1 for score in scores.values()):
                return [False] * len(screens)
            for screen, read, (texts, _) in zip(screens, hits, groups, strict=True):
                verdicts = (verdict(scores[text, screen.description], self._client.identity.hub_name) for text in texts)
                read += [found == screen.verdict for found in verdicts]

    def margins(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        """Like `annotate`, but by how much each verdict is above or below "present"."""
        scores, model = self.scores(groups, step), self._client.identity.hub_name
        return [
            np.array([[margin(scores[text, concept], model) for concept in concepts] for text in texts])
            for texts, concepts in groups
        ]

    def probabilities(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        return [(1 + np.tanh(margins / 2)) / 2 for margins in self.margins(groups, step)]

    def sample(self, group: TextsAndConcepts, step: str, temperature: float, trial: int) -> np.ndarray:
        """One of several independent trials, to measure how steady the verdicts are."""
        scores, model = self.scores([group], step), self._client.identity.hub_name
        logits = np.array([[scores[text, concept] for concept in group[1]] for text in group[0]])
        # With this noise, the best logit is a draw from their softmax at that temperature.
        random = np.random.default_rng(trial)
        noise = random.logistic(size=logits.shape) if logits.shape[2] == 1 else random.gumbel(size=logits.shape)
        return np.array([[verdict(score, model) for score in row] for row in logits + temperature * noise])

    def scores(self, groups: Sequence[TextsAndConcepts], step: str) -> dict[tuple[str, str], list[float]]:
        pairs = self._pairs(groups)

        def buy(keys: list[str], sink: AnswerSink) -> None:
            self._client.backend.score([pairs[key] for key in keys], sink)

        entries = self._client.fetch(pairs, step, buy, 0, dict.fromkeys(pairs, 1))
        if cut := {pairs[key].text for key, entry in entries.items() if entry.get("shortened")}:
            self._client.tracker.cut_texts |= cut
            self._client.tracker.warn(f"{step}: texts longer than the annotator reads were cut at their end.")
        return {(pair.text, pair.concept): entries[key]["score"] for key, pair in pairs.items()}

    def estimate(self, groups: Sequence[TextsAndConcepts], step: str) -> Work:
        pairs = self._pairs(groups)
        prompts = [PAIR_PROMPT.format(text=pair.text, concept=pair.concept) for pair in pairs.values()]
        inputs = [tokens.input_range(Request(prompt)) for prompt in prompts]
        return Work(
            step=step,
            model=self._client.identity.name,
            calls=(0, 0),
            judgements=(len(prompts), len(prompts)),
            input_tokens=(len(prompts), sum(most for _, most in inputs)),
            output_tokens=(len(prompts), len(prompts)),
            keys=tuple(pairs),
        )

    def _pairs(self, groups: Sequence[TextsAndConcepts]) -> dict[str, Pair]:
        model = self._client.identity.key
        return {
            key: Pair(key, text, concept)
            for texts, concepts in groups
            for text in texts
            for concept in concepts
            for key in [digest([model, "judge", PAIR_PROMPT, text, concept])]
        }


def _next_texts(screen: Screen, hits: list[bool]) -> Sequence[str]:
    """The fewest that could settle it either way, and none once it is settled."""
    to_hold = screen.least - sum(hits)
    to_fail = len(screen.texts) - len(hits) - to_hold + 1
    return screen.texts[len(hits) : len(hits) + max(min(to_hold, to_fail), 0)]


class _Table(NamedTuple):
    group: int
    rows: range
    columns: range
    request: Request
    shortened: bool


class TableAnnotator(Annotator):
    is_local = False

    def __init__(self, client: CachedClient) -> None:
        self._llm = ChatClient(client, seed=0)
        self._client = client

    def annotate(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        return self._verdicts(groups, step)

    def margins(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        return [verdicts - 0.5 for verdicts in self._verdicts(groups, step)]

    def probabilities(self, groups: Sequence[TextsAndConcepts], step: str) -> list[np.ndarray]:
        return [(verdicts == 1).astype(float) for verdicts in self._verdicts(groups, step)]

    def sample(self, group: TextsAndConcepts, step: str, temperature: float, trial: int) -> np.ndarray:
        return self._verdicts([group], step, temperature, trial)[0]

    def _verdicts(
        self, groups: Sequence[TextsAndConcepts], step: str, temperature: float = 0.0, trial: int = 0
    ) -> list[np.ndarray]:
        tables = list(self._tables(groups))
        if cut := {groups[table.group][0][table.rows[0]] for table in tables if table.shortened}:
            self._client.tracker.cut_texts |= cut
            self._client.tracker.warn(f"{step}: texts were cut at their end to fit the annotator's context.")
        verdicts = [np.zeros((len(texts), len(concepts)), dtype=int) for texts, concepts in groups]
        refused: list[str] = []
        while tables:
            requests = [replace(table.request, temperature=temperature, sample=trial) for table in tables]
            sizes = [len(table.rows) * len(table.columns) for table in tables]
            answers, halves = self._llm.answer(requests, step, judgements=sizes, handles_refusals=True), list[_Table]()
            for table, request, answer in zip(tables, requests, answers, strict=True):
                texts, concepts = groups[table.group]
                if answer.usable:
                    rows = [answer.data[f"T{number}"] for number in range(1, len(table.rows) + 1)]
                    verdicts[table.group][np.ix_(table.rows, table.columns)] = rows
                elif answer.refused and len(table.rows) > 1:  # one text must not cost the others their verdicts
                    for half in _halves(table.rows):
                        halves += self._fitted(
                            table.group, texts, half, table.columns, [concepts[at] for at in table.columns]
                        )
                elif answer.refused:
                    refused.append(texts[table.rows[0]])
                    self._llm.count_refusal(step, request, answer)
            tables = halves
        if refused:
            others = {text for texts, _ in groups for text in texts} - set(refused)
            self._client.tracker.warn(
                f"{step}: {len(set(refused))} texts were refused, and count as showing no concept."
            )
            self._client.on_refusal(self._client.role, refused, list(others))
        return verdicts

    def estimate(self, groups: Sequence[TextsAndConcepts], step: str) -> Work:
        tables = {table.request.prompt: table for table in self._tables(groups)}.values()
        judgements = sum(len(table.rows) * len(table.columns) for table in tables)
        work = self._llm.estimate([table.request for table in tables], step)
        return replace(work, judgements=(judgements, judgements))

    def _tables(self, groups: Sequence[TextsAndConcepts]) -> Iterator[_Table]:
        for group, (texts, concepts) in enumerate(groups):
            for columns in _chunks(len(concepts), CONCEPTS_PER_CALL):
                asked = [concepts[at] for at in columns]
                for rows in _chunks(len(texts), TEXTS_PER_CALL):
                    yield from self._fitted(group, texts, rows, columns, asked)

    def _fitted(
        self, group: int, texts: Sequence[str], rows: range, columns: range, concepts: list[str]
    ) -> Iterator[_Table]:
        """Halve a table until it fits the context; only a text that is too long by itself is cut."""
        request = _table_request([texts[at] for at in rows], concepts)
        room = self._llm.room(request)
        if room >= 0:
            yield _Table(group, rows, columns, request, shortened=False)
        elif len(rows) > 1:
            for half in _halves(rows):
                yield from self._fitted(group, texts, half, columns, concepts)
        else:
            text = texts[rows[0]]
            start = tokens.shorten(text, max(tokens.most_tokens(text) + room, TOKENS_PER_ROW))
            yield _Table(group, rows, columns, _table_request([start], concepts), shortened=True)


def _halves(rows: range) -> tuple[range, range]:
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def _chunks(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _table_request(texts: Sequence[str], concepts: Sequence[str]) -> Request:
    row = {
        "type": "array",
        "items": {"type": "integer", "enum": [-1, 0, 1]},
        "minItems": len(concepts),
        "maxItems": len(concepts),
    }
    ids = [f"T{number}" for number in range(1, len(texts) + 1)]
    return Request(
        TABLE_PROMPT.format(
            texts="\n".join(
                f"{id_}: {json.dumps(text, ensure_ascii=False)}" for id_, text in zip(ids, texts, strict=True)
            ),
            concepts="\n".join(f"{number}. {concept}" for number, concept in enumerate(concepts, start=1)),
        ),
        schema={
            "type": "object",
            "properties": dict.fromkeys(ids, row),
            "required": ids,
            "additionalProperties": False,
        },
        max_tokens=32 + len(texts) * (TOKENS_PER_ROW + 4 * len(concepts)),
    )
