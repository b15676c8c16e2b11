"""Read prompt files, and fit labelled texts into an LLM's context."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cbmbench import Context, InputError, Request

Groups = Sequence[Sequence[str]]
SHORTEST_SHOT_TOKENS = 32


@cache
def prompt_file(module_file: str, name: str, suffix: str = "txt") -> str:
    return (Path(module_file).parent / "prompts" / f"{name}.{suffix}").read_text(encoding="utf-8").strip()


def one_line(text: str) -> str:
    return " ".join(text.split())


def fit_shots(groups: Groups, render: Callable[[Groups], Request], context: Context, reserve: int = 0) -> Groups:
    """Make `render(groups)` leave `reserve` tokens free: shorten the texts, then drop them evenly.

    Each group keeps at least one text, and whatever `render` adds is never cut.
    """
    llm = context.llm

    def cut(tokens: int, count: int) -> Groups:
        return [[llm.shorten(text, tokens) for text in group[:count]] for group in groups]

    def overflows(candidate: Groups) -> bool:
        return llm.room(render(candidate)) < reserve

    if not overflows(groups):
        return groups
    count = max(map(len, groups))
    if overflows(cut(SHORTEST_SHOT_TOKENS, 1)):
        raise InputError(
            f"One short example from each of {len(groups)} classes does not fit the LLM's context beside the "
            "instructions. Choose an LLM with a longer context, or give its true size with --context-window."
        )
    kept = bisect_left(range(1, count + 1), True, key=lambda n: overflows(cut(SHORTEST_SHOT_TOKENS, n)))
    longest = max(llm.count_tokens(text) for group in groups for text in group[:kept])
    limits = range(SHORTEST_SHOT_TOKENS, max(longest, SHORTEST_SHOT_TOKENS) + 1)
    tokens = limits[bisect_left(limits, True, key=lambda limit: overflows(cut(limit, kept))) - 1]
    dropped = f", and at most {kept} of {count} a class are shown" if kept < count else ""
    context.warn(f"To fit the LLM's context, example texts were cut to about {tokens} tokens{dropped}.")
    return cut(tokens, kept)


def fit_texts(texts: Sequence[str], without_text: Request, context: Context) -> list[str]:
    """Each text on one line, cut to what the LLM's context holds beside the rest of its request."""
    llm = context.llm
    room = llm.room(without_text)
    lines = [one_line(text) for text in texts]
    fitted = [llm.shorten(line, room) for line in lines]
    cut = [text for text, short, line in zip(texts, fitted, lines, strict=True) if short != line]
    context.report_cut(cut, len(texts), f"were cut to about {room} tokens to fit the LLM's context")
    return fitted
