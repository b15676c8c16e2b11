"""Put the sections into their pages."""

import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from cbmbench.formats import as_json
from cbmbench.papers.catalogue import table_ids
from cbmbench.results.cells import StoredCell, read_cells
from cbmbench.results.groups import Group, group_cells
from cbmbench.tables.judges import judges_table
from cbmbench.tables.truth import AGREEMENT_FILE
from tools.results_page import against_structcbm, few_shot, sections, truth
from tools.results_page.claims import CLAIMS
from tools.results_page.stored import FOLDER, StoredTable

RESULTS = Path(__file__).parents[2] / "results"
FEW_SHOT = RESULTS / "few-shot"
TRUTH = RESULTS / "truth"
MAIN_TABLES = ("structcbm-2", "ctcbm-2")


def pages() -> dict[Path, str]:
    tables = {name: StoredTable(RESULTS, name) for name in table_ids()}
    plotted = [tables[name] for name in MAIN_TABLES if sections.accuracy_groups(tables[name])]
    page = _render(
        "papers",
        claims={paper: sections.claims_table(claims, tables) for paper, claims in CLAIMS.items()},
        links=sections.table_links(table for table in tables.values() if table.has_page),
        missing=[table.id for table in tables.values() if not table.has_page],
        plots=[table.id for table in plotted],
        price_as=sections.PRICE_AS,
    )
    readme = RESULTS.parent / "README.md"
    headlines = "".join(f"\n{sections.headline(table)}\n" for table in plotted) + "\n"
    cells, judges = read_cells(TRUTH), truth.judge_records(TRUTH / "judges")
    groups: dict[str, list[Group]] = {}
    for group in group_cells(cells):
        if not group.first.control:
            groups.setdefault(group.first.dataset, []).append(group)
    for alike in groups.values():
        alike.sort(key=lambda group: -group.finished["accuracy"].mean())
    text = _filled(readme.read_text(encoding="utf-8"), "headline", headlines)
    return {
        RESULTS / "README.md": page,
        FEW_SHOT / "README.md": _few_shot_page(),
        TRUTH / "README.md": _truth_page(cells, groups, judges_table(judges).markdown()),
        AGREEMENT_FILE: as_json(truth.agreement(judges)) + "\n",
        readme: _filled(text, "truth", f"\n{truth.headline_table(groups['cebab-2'])}\n\n"),
    }


def _filled(page: str, name: str, text: str) -> str:
    return re.sub(rf"(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", lambda _: text, page, flags=re.S)


def _truth_page(cells: list[StoredCell], groups: dict[str, list[Group]], judges: str) -> str:
    return _render(
        "truth",
        judges=sections.compact(judges),
        concepts={dataset: truth.concepts_table(alike) for dataset, alike in groups.items()},
        controls={dataset: truth.controls_table(alike) for dataset, alike in groups.items()},
        majority={dataset: alike[0].first.metrics.majority_accuracy for dataset, alike in groups.items()},
        counterfactuals=truth.counterfactuals_table(groups["cebab-2"]),
        pairs=max(group.first.metrics.counterfactual_pairs or 0 for group in groups["cebab-2"]),
        check=truth.check_table(cells),
        missing=list(truth.missing_cells(TRUTH / "truth.yaml", cells)),
    )


def write_all() -> None:
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
    for table in (StoredTable(RESULTS, name) for name in MAIN_TABLES):
        if sections.accuracy_groups(table):
            sections.write_plot(table, RESULTS / FOLDER / f"{table.id}-accuracy-against-cost.svg")


def _few_shot_page() -> str:
    runs = {run.parent.name: read_cells(run.parent) for run in FEW_SHOT.glob("*/run.zip")}
    test = [*runs["test"], *runs["rivals"], *runs["setfit"]]
    sides = against_structcbm.shared_cells(test)
    return _render(
        "few-shot",
        cebab=few_shot.people_table(runs["cebab"]),
        majority=runs["cebab"][0].result.metrics.majority_accuracy,
        against_setfit=few_shot.against_setfit_table(test),
        setfit_tuning=few_shot.tuning_of_setfit(runs["dev-setfit"]),
        checks=few_shot.checks_table(runs["test"]),
        against_structcbm=against_structcbm.accuracy_table(against_structcbm.on_the_same_rows(sides)),
        needs=against_structcbm.needs_table(sides),
        tuning=against_structcbm.tuning_table(runs["dev-structcbm"]),
        ablation=few_shot.ablation_table(runs["dev"]),
        curve=few_shot.people_table(runs["dev-cebab"]),
    )


def _render(name: str, **parts: object) -> str:
    template = (Path(__file__).parent / f"{name}.md.jinja").read_text(encoding="utf-8")
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(template).render(parts)
