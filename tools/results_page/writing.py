"""Put the tables and plots into their pages."""

import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from cbmbench.formats import Table, as_json
from cbmbench.papers.catalogue import table_titles
from cbmbench.papers.claims import findings_table
from cbmbench.results.cells import read_cells
from cbmbench.results.groups import Group, group_cells
from cbmbench.tables.truth import AGREEMENT_FILE, recovered
from tools.results_page import few_shot, papers, truth
from tools.results_page.figures import REASONS, by_dataset, compact, mean, plain
from tools.results_page.stored import FOLDER, RESULTS, StoredTable

FEW_SHOT, TRUTH, README = RESULTS / "few-shot", RESULTS / "truth", RESULTS.parent / "README.md"
MAIN_TABLES = ("structcbm-2", "ctcbm-2")
CLAIMS = {"StructCBM": "structcbm-claims", "CT-CBM": "ctcbm-claims"}


def pages() -> dict[Path, str]:
    tables = {name: StoredTable(RESULTS, name) for name in table_titles()}
    judges, own, shots = truth.judge_records(TRUTH / "judges"), _groups(TRUTH / "own"), _groups(FEW_SHOT / "shots")
    return {
        RESULTS / "README.md": _render(
            "papers",
            claims={paper: compact(findings_table(tables[name].findings)) for paper, name in CLAIMS.items()},
            titles={name: title for name, title in table_titles().items() if tables[name].has_page},
            plots=MAIN_TABLES,
            price_as=papers.PRICE_AS,
        ),
        TRUTH / "README.md": _render(
            "truth",
            own=by_dataset(own, REASONS),
            given=by_dataset(_groups(TRUTH / "given"), truth.GIVEN),
            check=truth.check_table(TRUTH / "check" / "test.csv"),
            judges=truth.judges_table(judges),
        ),
        FEW_SHOT / "README.md": _render(
            "few-shot",
            figures=by_dataset(shots, few_shot.COLUMNS),
            leads=few_shot.leads_table(shots, few_shot.PAIRS),
            with_labels=by_dataset(labels := _groups(FEW_SHOT / "labels"), few_shot.COLUMNS),
            leads_with_labels=few_shot.leads_table(labels, few_shot.PAIRS_WITH_MANY_LABELS),
            rivals=few_shot.accuracy_table(_groups(FEW_SHOT / "rivals", FEW_SHOT / "setfit")),
        ),
        AGREEMENT_FILE: as_json(truth.agreement(judges)) + "\n",
        README: _filled(README.read_text(encoding="utf-8"), f"\n{_headline([*own, *shots])}\n\n"),
    }


def write_all() -> None:
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
    for name in MAIN_TABLES:
        (RESULTS / FOLDER / f"{name}-accuracy-against-cost.svg").write_bytes(
            papers.cost_plot(StoredTable(RESULTS, name))
        )
    findings = {paper: StoredTable(RESULTS, name).findings for paper, name in CLAIMS.items()}
    (RESULTS / "effects.svg").write_bytes(papers.effects_plot(findings))


def _groups(*runs: Path) -> list[Group]:
    return [group for run in runs for group in group_cells(read_cells(run)) if not group.first.control]


def _headline(groups: list[Group]) -> str:
    alike = {group.name: group for group in groups if group.first.dataset == "hwu-scenarios"}.values()
    columns = {"Accuracy": mean("accuracy"), "True reasons": mean("true_reasons"), "Recovered": plain(recovered)}
    ranked = sorted(alike, key=lambda group: -group.finished["accuracy"].mean())
    return compact(Table.of(ranked, {"Method": lambda group: group.name}, columns))


def _filled(page: str, text: str) -> str:
    return re.sub(r"(?<=<!-- headline -->\n).*(?=<!-- /headline -->)", lambda _: text, page, flags=re.S)


def _render(name: str, **parts: object) -> str:
    template = (Path(__file__).parent / f"{name}.md.jinja").read_text(encoding="utf-8")
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(template).render(parts)
