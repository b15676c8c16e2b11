"""Put the sections into their pages."""

import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from results.page import few_shot, sections
from results.page.claims import CLAIMS, DETECTION_SLACK
from results.page.stored import TABLES, StoredTable

RESULTS = Path(__file__).parent.parent
MAIN_TABLES = ("structcbm-2", "ctcbm-2")
HEADLINE = re.compile(r"(?<=<!-- headline -->\n).*(?=<!-- /headline -->)", re.S)


def pages() -> dict[Path, str]:
    tables = {name: StoredTable(RESULTS, name) for name in TABLES}
    plotted = [tables[name] for name in MAIN_TABLES if sections.accuracy_groups(tables[name])]
    page = _render(
        "papers",
        claims={paper: sections.claims_table(claims, tables) for paper, claims in CLAIMS.items()},
        missing=sections.missing_cells(list(tables.values())),
        tables=filter(None, map(sections.paper_table, tables.values())),
        plots=[table.id for table in plotted],
        price_as=sections.PRICE_AS,
        slack=f"{DETECTION_SLACK:g}",
    )
    readme = RESULTS.parent / "README.md"
    headlines = "".join(f"\n{sections.headline(table)}\n" for table in plotted) + "\n"
    return {
        RESULTS / "README.md": page,
        RESULTS / "few-shot" / "README.md": _render(
            "few-shot",
            test=few_shot.held_out_table(RESULTS / "few-shot" / "test"),
            accuracy=few_shot.accuracy_table(RESULTS / "few-shot" / "dev"),
            concepts=few_shot.concepts_table(RESULTS / "few-shot" / "dev-concepts"),
        ),
        readme: HEADLINE.sub(lambda _: headlines, readme.read_text(encoding="utf-8")),
    }


def write_all() -> None:
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
    for table in (StoredTable(RESULTS, name) for name in MAIN_TABLES):
        if sections.accuracy_groups(table):
            sections.write_plot(table, RESULTS / table.id / "accuracy-against-cost.svg")


def _render(name: str, **parts: object) -> str:
    template = (Path(__file__).parent / f"{name}.md.jinja").read_text(encoding="utf-8")
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(template).render(parts)
