"""Find concepts: the LLM names clusters of clauses, and the names that the annotator confirms are looked for in all."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cbmbench import Concept, Context, Task
from cbmbench_methods.anchorcbm import labelling
from cbmbench_methods.anchorcbm.clustering import Cluster, clusters_of
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.pool import Pool
from cbmbench_methods.anchorcbm.requests import naming_request
from cbmbench_methods.toolkit import CopyDetector, statement_concept, words

NAME_STEP, CONFIRM_STEP = "name clusters", "confirm names"
NAMES_A_CLUSTER = 2
COVERING_PURITY = 0.6
WHOLE_CLASS = 0.7  # a concept in more of a class's texts only restates it
SAME_CLAUSES = 0.5  # by Jaccard's index
FEWEST_MENTIONS = 5  # of a proper name, for it to be no private detail


def discover(
    task: Task, pool: Pool, given: Sequence[Concept], labels: np.ndarray, params: AnchorCBMParams, context: Context
) -> tuple[list[Concept], np.ndarray]:
    """The `given` concepts and their `labels`, with those found. Each round takes the texts that have none yet."""
    concepts, tried = list(given), {words(concept.description) for concept in given}
    counts = params.cluster_counts(len(task.classes))
    for number, count in enumerate(counts):
        clusters = clusters_of(pool, pool.is_telling & ~_are_covered(pool, labels), count, context.seed + number)
        if named := list(
            _confirmed(pool, clusters, _statements(task, pool, clusters, params, context), tried, context)
        ):
            new, answers = [concept for concept, _ in named], np.stack([column for _, column in named], axis=1)
            labelling.label(pool, new, answers, params.judgements * count // sum(counts), context)
            concepts, labels = concepts + new, np.hstack([labels, answers])
            kept = without_repeats(labels > 0.5, _worth(pool, labels), len(given))
            concepts, labels = [concepts[at] for at in kept], labels[:, kept]
    return concepts, labels


def without_repeats(found: np.ndarray, worth: np.ndarray, given: int) -> list[int]:
    """The first `given` columns, and those of some `worth` that are not `found` in the same rows as a better one."""
    kept = list(range(given))
    for at in (given + np.argsort(-worth[given:], kind="stable")).tolist():
        both, either = ((join(found[:, [at]], found[:, kept])).sum(axis=0) for join in (np.logical_and, np.logical_or))
        if worth[at] > 0 and (both < SAME_CLAUSES * either).all():
            kept.append(at)
    return sorted(kept)


def _are_covered(pool: Pool, labels: np.ndarray) -> np.ndarray:
    """Whether each clause's text has a concept that speaks for its class."""
    counts = pool.texts_by_class(labels > 0.5)
    speaks = (counts >= COVERING_PURITY * counts.sum(axis=0))[pool.targets]
    return np.isin(pool.rows, pool.rows[((labels > 0.5) & speaks).any(axis=1)])


def _worth(pool: Pool, labels: np.ndarray) -> np.ndarray:
    """Each concept's texts in its class, less for those elsewhere; 0 if it is vague, too rare, or the class itself."""
    counts, sizes = pool.texts_by_class(labels > 0.5), pool.texts_by_class(np.ones((len(labels), 1), dtype=bool))
    own = counts.max(axis=0)
    is_useful = (own >= 2) & ((counts / sizes).max(axis=0) <= WHOLE_CLASS) & ~labelling.are_vague(pool, labels)
    return is_useful * own * (own / counts.sum(axis=0).clip(1)) ** 2


def _statements(
    task: Task, pool: Pool, clusters: Sequence[Cluster], params: AnchorCBMParams, context: Context
) -> list[list[str]]:
    """For each cluster, without those that quote a text, name something private, or break off at an abbreviation."""
    requests = [
        naming_request(
            task, [pool.clauses[at] for at in cluster.members], cluster.key_words, params.temperature, context
        )
        for cluster in clusters
    ]
    detector = CopyDetector(pool.clauses, context.rows_are_public)
    mentions = Counter(word for clause in set(pool.clauses) for word in set(words(clause)))

    def is_usable(statement: str) -> bool:
        names = [] if context.rows_are_public else re.findall(r"(?<=.)\b[^\W\d_a-z]\w+", statement)
        is_private = any(0 < mentions[name.casefold()] < FEWEST_MENTIONS for name in names)
        return not (is_private or detector.copies(statement) or re.search(r"\b[A-Z]\.$", statement))

    return [
        list(filter(is_usable, dict.fromkeys(answer.data["statements"]))) if answer.usable else []
        for answer in context.llm.ask(requests, NAME_STEP)
    ]


def _confirmed(
    pool: Pool,
    clusters: Sequence[Cluster],
    statements: Sequence[list[str]],
    tried: set[tuple[str, ...]],
    context: Context,
) -> Iterator[tuple[Concept, np.ndarray]]:
    """Each cluster's best new statements, with their labels so far. They hold for half of it, and not for its class."""
    new = [[statement for statement in of_cluster if words(statement) not in tried] for of_cluster in statements]
    inside = labelling.ask(
        pool, [(c.members, asked) for c, asked in zip(clusters, new, strict=True)], CONFIRM_STEP, context
    )
    true = [
        {statement: column for statement, column in zip(asked, answers.T, strict=True) if (column > 0.5).mean() >= 0.5}
        for asked, answers in zip(new, inside, strict=True)
    ]
    outside = labelling.ask(
        pool, [(c.others, list(asked)) for c, asked in zip(clusters, true, strict=True)], CONFIRM_STEP, context
    )
    candidates = [
        (
            round(found.mean() - elsewhere.sum() / max(len(elsewhere), 1) - _clumsiness(statement), 3),
            at,
            statement,
            found,
            elsewhere,
        )
        for at in range(len(clusters))
        for (statement, found), elsewhere in zip(true[at].items(), outside[at].T, strict=True)
        if 2 * (elsewhere > 0.5).sum() <= len(elsewhere)
    ]
    taken = Counter[int]()
    for _, at, statement, found, elsewhere in sorted(candidates, key=lambda candidate: -candidate[0]):
        is_single = not taken[at] or not _joins(statement)
        if taken[at] < NAMES_A_CLUSTER and is_single and words(statement) not in tried:
            taken[at] += 1
            tried.add(words(statement))
            labels = np.full(len(pool.clauses), np.nan)
            labels[clusters[at].members], labels[clusters[at].others] = found, elsewhere
            yield statement_concept(statement), labels


def _joins(statement: str) -> int:
    return len(re.findall(r"\b(?:and|or)\b|,", statement))


def _clumsiness(statement: str) -> float:
    """A statement should say one thing, briefly."""
    return 0.25 * _joins(statement) + 0.02 * len(statement.split())
