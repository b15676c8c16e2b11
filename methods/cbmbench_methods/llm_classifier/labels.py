"""Read a class name from an LLM's answer, or find that it names none or several."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence

_FENCE = re.compile(r"^```\w*\n|```$")
_LEAD_IN = re.compile(
    r"(?:the |my |its )?(?:final |correct |predicted )?(?:class|label|category|answer|topic|sentiment)"
    r"(?: name)?(?: of (?:the|this) (?:next )?text)?[*_]*(?: is:?|:)(.+)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LABEL_KEYS = {"label", "class", "category", "answer", "prediction"}
_BOX = re.compile(
    r"\\boxed\s*{((?:[^{}]|{[^{}]*})*)}|<\|begin_of_box\|>(.*?)<\|end_of_box\|>|<answer>(.*?)</answer>", re.S
)
_LATEX_WRAPPING = re.compile(r"\\(?:text|math)\w*\s*{([^{}]*)}|\\[()\[\]]|\\([_&%$# ])")
_OPENERS = "$*_`\"'“‘«「[(#"
_CLOSERS = "$*_`\"'”’»」]).!。"


def read_label(answer: str, classes: Sequence[str]) -> str | None:
    """The answer or its first line must be a class name, unwrapped, or its last sentence must state one as the answer.

    A name is never searched for inside a sentence: "not about Sports" would then count as Sports.
    """
    text = _FENCE.sub("", answer.strip()).strip()
    if label := _named(text, classes) or _named(_from_json(text), classes):
        return label
    # A box marks the final answer, wherever it stands.
    if boxed := {_named(_without_latex("".join(found)), classes) for found in _BOX.findall(text)}:
        return boxed.pop() if len(boxed) == 1 else None
    if label := _named(_without_latex(text), classes):
        return label
    labels = [_named(line.strip(), classes) for line in text.splitlines()]
    if labels and labels[0]:
        return labels[0] if set(labels) <= {labels[0], None} else None
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(text)]
    labels = [_named(sentence, classes) for sentence in sentences]
    is_stated = _LEAD_IN.fullmatch(sentences[-1].lstrip(_OPENERS))
    return labels[-1] if is_stated and set(labels) <= {labels[-1], None} else None


def _without_latex(text: str) -> str:
    inner = _LATEX_WRAPPING.sub(lambda match: match[1] or match[2] or "", text)
    return inner.strip() if inner == text else _without_latex(inner)


def _from_json(text: str) -> str:
    try:
        value = json.loads(text, parse_int=str, parse_float=str)  # 1.10 is not the class 1.1
    except ValueError:
        return ""
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if len(value) == 1 or key.lower() in _LABEL_KEYS]
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return json.dumps(value) if isinstance(value, bool) else value if isinstance(value, str) else ""


def _named(text: str, classes: Sequence[str]) -> str | None:
    for form in _unwrapped(text):
        if form in classes:
            return form
        alike = [name for name in classes if _folded(name) == _folded(form)]
        if alike:
            return alike[0] if len(alike) == 1 else None
    return None


def _unwrapped(text: str) -> Iterator[str]:
    """Least changed first, since a class name may itself end in a full stop or a bracket."""
    lead_in = _LEAD_IN.fullmatch(text.lstrip(_OPENERS + " "))
    for whole in [text, lead_in[1]] if lead_in else [text]:
        openers = len(whole) - len(whole.lstrip(_OPENERS + " "))
        closers = len(whole) - len(whole.rstrip(_CLOSERS + " "))
        for end in range(min(closers, 8) + 1):
            for start in range(min(openers, 8) + 1):
                yield whole[start : len(whole) - end]


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
