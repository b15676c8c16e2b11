"""Store what an answer copies from its prompt as offsets, so that a shared cache quotes no data row."""

import re

RUN_WORDS = 6
_WORD = re.compile(r"\w+")

Stored = str | list[str | list[int]]


def redact_quotes(answer: str, prompt: str, run_words: int = RUN_WORDS) -> Stored:
    """Replace the words of every copied run of `run_words` by [start, end] in the prompt."""
    words = list(_WORD.finditer(answer))
    if len(words) < run_words:
        return answer
    sources = list(_WORD.finditer(prompt))
    starts = {run: at for at, run in reversed(list(enumerate(_runs(sources, run_words))))}
    origins: dict[int, int] = {}
    for at, run in enumerate(_runs(words, run_words)):
        if run in starts:
            for step in range(run_words):
                origins.setdefault(at + step, starts[run] + step)

    parts: list[str | list[int]] = []
    written = 0
    for at, origin in sorted(origins.items()):
        word, source = words[at], sources[origin]
        if word[0] != source[0]:
            continue  # re-cased, so it stays as text
        last = parts[-1] if parts else None
        if isinstance(last, list) and prompt[last[1] : source.end()] == answer[written : word.end()]:
            last[1] = source.end()
        else:
            parts += [answer[written : word.start()], [source.start(), source.end()]]
        written = word.end()
    return [*parts, answer[written:]] if parts else answer


def restore_quotes(stored: Stored, prompt: str) -> str:
    if isinstance(stored, str):
        return stored
    return "".join(part if isinstance(part, str) else prompt[part[0] : part[1]] for part in stored)


def without_quotes(answer: str, prompt: str) -> str:
    """For a message: even a short quotation gives way to an ellipsis."""
    stored = redact_quotes(answer, prompt, run_words=3)
    return "".join(part if isinstance(part, str) else "..." for part in stored)


def _runs(words: list[re.Match[str]], size: int) -> list[tuple[str, ...]]:
    folded = [word[0].casefold() for word in words]
    return [tuple(folded[at : at + size]) for at in range(len(folded) - size + 1)]
