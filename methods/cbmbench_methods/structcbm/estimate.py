"""The least and the most that building a library can ask of the LLM and the annotator."""

from itertools import permutations
from math import ceil

from cbmbench import Concept, Context, Estimate, Task, Work
from cbmbench_methods.structcbm.generation import texts_to_annotate
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.requests import naming_request, proposal_request, rewrite_request
from cbmbench_methods.structcbm.shots import FOR_THE_ANNOTATOR, shortened
from cbmbench_methods.structcbm.tuning import SCHEDULES, SEMANTIC
from cbmbench_methods.toolkit import LONG_DESCRIPTION, LONG_NAMES, MAX_HINTS


def estimate_fit(task: Task, params: StructCBMParams, context: Context, given: int | None) -> Estimate:
    """`given` is the size of the user's library, if there is one."""
    task, annotated = shortened(task, params, context), shortened(task, params, context, FOR_THE_ANNOTATOR)
    classes = len(task.classes)
    by_length = sorted(task.classes, key=lambda label: sum(map(len, task.texts_of(label))))
    fewest_pairs, most_pairs = _pair_counts(classes, params)
    works: list[Work] = []
    most_concepts = given or 0

    def add(step: str, label: str, against: str | None, least: int, most: int) -> None:
        nonlocal most_concepts
        count = params.prototypes_per_proposal if against is None else params.discriminative_per_proposal
        first = proposal_request(task, params, context, label, against)
        later = proposal_request(task, params, context, label, against, LONG_NAMES, range(1, MAX_HINTS))
        texts = texts_to_annotate(annotated, label, against)
        descriptions = [f"{number} {LONG_DESCRIPTION}" for number in range(count)]
        works.append(context.llm.estimate([first], f"propose {step}").times(least, 0))
        works.append(context.llm.estimate([later], f"propose {step}").times(0, most))
        # Repeated and copied candidates are never annotated, so the least is none.
        works.append(context.annotator.estimate([(texts, descriptions)], f"annotate {step}").times(0, most))
        most_concepts += most * count

    if given is None:
        fewest = min(ceil(params.min_prototypes / params.prototypes_per_proposal), params.max_prototype_proposals)
        for label in task.classes:
            add("prototypes", label, None, fewest if params.temperature else 1, params.max_prototype_proposals)
        cap = params.max_discriminative_proposals
        if fewest_pairs == classes * (classes - 1):
            for label, against in permutations(task.classes, 2):
                add("discriminative", label, against, 1, cap)
        elif most_pairs:
            add("discriminative", by_length[0], by_length[1], fewest_pairs, 0)
            add("discriminative", by_length[-1], by_length[-2], 0, most_pairs * cap)

    if params.refine:
        schedule = SCHEDULES[params.tuning_mode]
        units = min(len(task.texts), classes + most_pairs) * schedule.count("logical")
        add("from errors", by_length[-1], None, 0, min(units, classes * schedule.count("logical")))
        if most_pairs:
            add(
                "from errors",
                by_length[-1],
                by_length[-2],
                0,
                min(units, most_pairs * schedule.count("logical")),
            )
        concept = Concept(name=LONG_NAMES[0], description=LONG_DESCRIPTION, label=max(task.classes, key=len))
        longest = sorted(task.texts, key=len, reverse=True)
        request = rewrite_request(task, params, context, concept, longest[0], longest, True, 0)
        rewrites = min(2 * len(task.texts), most_concepts) * schedule.count("semantic")
        works.append(context.llm.estimate([request], SEMANTIC).times(0, rewrites))
        naming = context.llm.estimate([naming_request(LONG_DESCRIPTION)], SEMANTIC)
        works.append(naming.times(0, min(rewrites, most_concepts)))
    return Estimate(fit=works, n_concepts=(given or classes, most_concepts))


def _pair_counts(classes: int, params: StructCBMParams) -> tuple[int, int]:
    if not params.discriminative:
        return 0, 0
    rivals = min(params.neighbors or classes, classes - 1)
    return classes * rivals, classes * min(2 * rivals, classes - 1)
