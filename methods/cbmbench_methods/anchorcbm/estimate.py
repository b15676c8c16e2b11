"""The work of a fit, for `--dry-run`."""

from cbmbench import Context, Estimate, Task
from cbmbench_methods.anchorcbm import generation, grounding, teaching
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.requests import concepts_per_call
from cbmbench_methods.toolkit import LONG_DESCRIPTION, given_class_concepts


def estimate_fit(task: Task, params: AnchorCBMParams, context: Context) -> Estimate:
    descriptions = [concept.description for concept in given_class_concepts(task, params.library)]
    least, work = len(descriptions), []
    if not descriptions:
        requests = [request for _, request in generation.requests_by_class(task, params, context)]
        least, work = len(task.classes), [context.llm.estimate(requests, generation.STEP)]
        descriptions = [f"{at} {LONG_DESCRIPTION}" for at in range(len(requests) * concepts_per_call(task, params))]

    openings = dict.fromkeys(map(grounding.opening, [*task.texts, *task.unlabelled_texts]))
    longest = sorted(openings, key=len)[-grounding.PAIRS_PER_CONCEPT :]
    if params.ground:
        groups = [(longest, [description]) for description in descriptions]
        work.append(context.annotator.estimate(groups, grounding.STEP).times(0, 1))
    # Fewer concepts leave room for more texts, so the most work is not always that of the most concepts.
    lessons = [
        (teaching.texts_to_teach(task, count, params.judgements), descriptions[:count])
        for count in range(least, len(descriptions) + 1)
    ]
    if options := [context.annotator.estimate([lesson], teaching.STEP) for lesson in lessons if lesson[0]]:
        most = max(options, key=lambda option: (option.judgements[1], option.calls[1]))
        work.append(most.times(len(lessons) == 1, 1))
    return Estimate(fit=work, n_concepts=(least, len(descriptions)))
