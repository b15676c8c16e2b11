"""The shots as the LLM and the annotator read them. The embedder always reads them whole."""

from bisect import bisect_right
from dataclasses import replace

from cbmbench import Context, Task
from cbmbench_methods.structcbm.params import StructCBMParams

FOR_THE_ANNOTATOR = 2  # it reads one shot at a time, and can afford this many times as much of it


def shortened(task: Task, params: StructCBMParams, context: Context, times: int = 1) -> Task:
    llm = context.llm
    if (mean := params.limit("shot_tokens", context)) is None:
        return task
    limits = {
        label: longest_kept(list(map(llm.count_tokens, task.texts_of(label))), times * mean) for label in task.classes
    }
    texts = (llm.shorten(text, limits[label]) for text, label in zip(task.texts, task.labels, strict=True))
    return replace(task, texts=tuple(texts))


def longest_kept(lengths: list[int], mean: int) -> int:
    """The largest limit under which the lengths average at most `mean`."""
    limits = range(1, max(lengths, default=0) + 1)
    return bisect_right(limits, mean * len(lengths), key=lambda limit: sum(min(limit, size) for size in lengths))
