"""The most work of a fit, for `--dry-run`."""

from collections.abc import Sequence

from cbmbench import Concept, Context, Estimate, Task, Work
from cbmbench_methods.anchorcbm import discovery, guessing, labelling, pool
from cbmbench_methods.anchorcbm.clustering import CLAUSES_A_CLUSTER, KEY_WORDS, SHOWN
from cbmbench_methods.anchorcbm.fitting import passages_of
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.requests import STATEMENTS, naming_request
from cbmbench_methods.toolkit import TOKENS_PER_STATEMENT


def estimate_fit(task: Task, given: Sequence[Concept], params: AnchorCBMParams, context: Context) -> Estimate:
    texts = [*task.texts, *task.unlabelled_texts]
    passages = passages_of(sorted(texts, key=len)[-pool.MOST_TEXTS :], params)
    clauses = sorted({clause for parts in passages for clause in parts}, key=len)
    pooled = sum(min(len(parts), pool.CLAUSES_A_TEXT) for parts in passages)
    statements = [f"{at} {'word ' * TOKENS_PER_STATEMENT}" for at in range(STATEMENTS)]

    def reading(step: str, among: Sequence[str], descriptions: Sequence[str], pairs: int, short_calls: int) -> Work:
        """So many pairs at most, in full calls and at most so many calls that are not full."""
        one = context.annotator.estimate([(among[-labelling.AT_A_TIME :], descriptions)], step)
        return one.times(0, -(-pairs // one.judgements[1]) + (short_calls if one.calls[1] else 0))

    works, most = [], len(given)
    if task.unlabelled_texts and params.ask_classes:
        count = min(len(task.texts), guessing.MOST_SHOTS) + min(len(task.unlabelled_texts), guessing.MOST_UNLABELLED)
        openings, statement = (
            sorted(set(map(guessing.opening, texts)), key=len),
            guessing.class_statement(max(task.classes, key=len)),
        )
        pairs = count * min(guessing.CANDIDATES, len(task.classes))
        works.append(reading(guessing.STEP, openings, [statement], pairs, 2 * len(task.classes)))
    if given:
        longest = max((concept.description for concept in given), key=len)
        works.append(
            reading(labelling.STEP, clauses, [longest], min(params.judgements, pooled * len(given)), 2 * len(given))
        )
    if params.finds(given):
        possible = max(pooled // CLAUSES_A_CLUSTER, 1) + len(task.classes)
        calls = sum(min(count, possible) for count in params.cluster_counts(len(task.classes)))
        found = calls * discovery.NAMES_A_CLUSTER
        request = naming_request(task, clauses[-SHOWN:], ["particularly"] * KEY_WORDS, params.temperature, context)
        works += [
            context.llm.estimate([request], discovery.NAME_STEP).times(0, calls),
            context.annotator.estimate([(clauses[-SHOWN:], statements)], discovery.CONFIRM_STEP).times(0, 2 * calls),
            reading(labelling.STEP, clauses, statements[:1], min(params.judgements, pooled * found), found),
        ]
        most = max(most + found, len(task.classes))
    return Estimate(fit=works, n_concepts=(len(given) or 1, most))
