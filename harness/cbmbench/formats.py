"""Write a table as Markdown, LaTeX or CSV, so that any text in it stays text."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from cbmbench.errors import unknown_name

T = TypeVar("T")
Columns = Mapping[str, Callable[[T], str]]
FORMATS = ("markdown", "latex", "csv", "json")
NOT_APPLICABLE = "–"
TERMINAL_WIDTH = ContextVar[int | None]("TERMINAL_WIDTH", default=None)  # set where tables go to one
NARROWEST_TEXT = 20
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel misreads a CSV file in UTF-8

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would belong to the line break before them
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',  # the default roman font has no straight quote
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "↓": r"$^\downarrow$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon"
_LATEX |= {
    chr(ord("α") + at): "o" if name == "o" else f"$\\{name}$"
    for at, name in enumerate(f"{_GREEK} phi chi psi omega".split())
}
# Brackets alone and an underscore inside a word mean nothing to Markdown, and variant names are full of them.
_MARKDOWN = re.compile(r"[\\|*`<~]|&(?=#?\w+;)|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])")


class Bold(str):
    """A table's text that is set in bold."""


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are aligned left."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, items: Iterable[T], left: Columns[T], right: Columns[T] | None = None, notes: Sequence[str] = ()
    ) -> "Table":
        """A row for each item. The columns are by heading, and aligned `left` or `right`."""
        columns = [*left.items(), *(right or {}).items()]
        rows = [[text_of(item) for _, text_of in columns] for item in items]
        return cls([heading for heading, _ in columns], rows, len(left), notes)

    def render(self, format: str) -> str:
        return self.latex() if format == "latex" else self.markdown()

    def markdown(self) -> str:
        notes = "".join(f"\n- {markdown_text(note)}" for note in self.notes)
        width = TERMINAL_WIDTH.get()
        grids = self._fitted(width) if width else [self._grid("pipe", markdown_text, "**%s**")]
        return "\n\n".join(grids) + (notes and f"\n{notes}")

    def _fitted(self, width: int) -> list[str]:
        """Long texts are wrapped. Columns that still do not fit go into further tables, beside the first ones."""
        # A heading can wrap at its spaces, and tabulate pads it by two.
        words = [max(map(len, title.split()), default=0) + 2 for title in self.header]
        needed = [max([word, *(len(_shown(row[at])) for row in self.rows)]) for at, word in enumerate(words)]
        for longest in range(max(needed), NARROWEST_TEXT - 1, -1):
            if sum(min(size, longest) + 3 for size in needed) < width:
                break
        else:
            longest = max(min(max(needed), width // 3), NARROWEST_TEXT)
        sizes = [max(min(size, longest), word) for size, word in zip(needed, words, strict=True)]
        names = list(range(min(self.text_columns, 2)))
        parts = [list(names)]
        for at in range(len(names), len(sizes)):
            if parts[-1] != names and sum(sizes[column] + 3 for column in [*parts[-1], at]) >= width:
                parts.append(list(names))
            parts[-1].append(at)
        header = [textwrap.fill(plain(title), max(size - 2, 1)) for title, size in zip(self.header, sizes, strict=True)]
        rows = [[textwrap.fill(_shown(text), size) for text, size in zip(row, sizes, strict=True)] for row in self.rows]
        return [
            _tabulated([[line[at] for at in part] for line in (header, *rows)], self._sides(part), "pipe")
            for part in parts
        ]

    def _sides(self, columns: Iterable[int]) -> list[str]:
        return ["left" if at < self.text_columns else "right" for at in columns]

    def latex(self) -> str:
        return "\n".join([*self._tabular(), *(rf"\par{{\footnotesize {_latex_text(note)}}}" for note in self.notes)])

    def latex_float(self, spans: Sequence[tuple[str, int]] = (), label: str | None = None) -> str:
        """With the notes as its caption. Each of the `spans` is a heading over so many of the figures' columns."""
        begin, top, *rest = self._tabular()
        headings, rules, first = [""] * self.text_columns, "", self.text_columns + 1
        for name, width in spans:
            headings.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex_text(name)}}}")
            rules, first = rules + rf"\cmidrule(lr){{{first}-{first + width - 1}}}", first + width
        lines = [
            r"\begin{table}[t]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex_text(' '.join(self.notes))}}}",
            *([rf"\label{{{label}}}"] if label else []),
            r"\providecommand{\resizebox}[3]{#3}% with graphicx, a table that is too wide shrinks",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(begin, top, *([" & ".join(headings) + r" \\", rules] if spans else []), *rest[:-1], rest[-1] + "}"),
            r"\end{table}",
        ]
        return "\n".join(lines)

    def _tabular(self) -> list[str]:
        rules = iter((r"\toprule", r"\midrule", r"\bottomrule"))
        grid = self._grid("latex_raw", _latex_text, r"\textbf{%s}").split("\n")
        return [next(rules) if line == r"\hline" else line for line in grid]

    def _grid(self, style: str, escape: Callable[[str], str], bold: str) -> str:
        rows = [[bold % escape(text) if isinstance(text, Bold) else escape(text) for text in row] for row in self.rows]
        return _tabulated([list(map(escape, self.header)), *rows], self._sides(range(len(self.header))), style)


def _tabulated(lines: Sequence[list[str]], sides: Sequence[str], style: str) -> str:
    from tabulate import tabulate

    return tabulate(lines[1:], lines[0], style, disable_numparse=True, colalign=sides)


def _shown(text: str) -> str:
    return f"**{plain(text)}**" if isinstance(text, Bold) else plain(text)


def check_format(name: str, known: Sequence[str] = FORMATS) -> None:
    if name not in known:
        raise unknown_name("format", name, known)


def shown_value(value: object) -> str:
    """A parameter's value, as a variant's name has it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_json(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)


def as_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(map(csv_line, [header, *rows]))


def as_records(records: Sequence[Mapping[str, object]], format: str) -> str:
    """As CSV or JSON. All have the same keys."""
    return as_json(records) if format == "json" else as_csv(list(records[0]), [list(row.values()) for row in records])


def csv_line(row: Iterable[object]) -> str:
    stream = io.StringIO()
    csv.writer(stream).writerow(map(no_formula, row))  # with another line end, it leaves a carriage return unquoted
    return stream.getvalue().removesuffix("\r\n")


def share(value: float | None) -> str:
    return NOT_APPLICABLE if value is None else f"{value:.3f}"


def count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.1f}"


def with_spread(mean: float, spread: float | None, show: Callable[[float], str] = share) -> str:
    return show(mean) if spread is None else f"{show(mean)} ± {show(spread)}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return f"${amount:.7f}" if amount >= 1e-7 else "under $0.0000001"
    return f"${amount:,.2f}" if amount == 0 or amount >= 1 else f"${amount:.4f}"


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"\\{match[0]}", plain(text))


def _latex_text(text: str) -> str:
    """An empty group keeps two hyphens, quotes or commas from becoming one sign."""
    return re.sub(r"-(?=-)|'(?=')|,(?=,)", lambda match: f"{match[0]}\0", plain(text)).translate(
        str.maketrans(_LATEX | {"\0": "{}"})
    )


def plain(text: str) -> str:
    """One line, without control characters that a terminal would obey."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def no_formula(cell: object) -> object:
    """An apostrophe makes a spreadsheet show text that it would otherwise run. Plain numbers stay numbers."""
    if not isinstance(cell, str) or re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
