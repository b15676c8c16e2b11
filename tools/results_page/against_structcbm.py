"""AnchorCBM against StructCBM, on the data sets and seeds that both have run."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from cbmbench.formats import Table
from cbmbench.results.cells import StoredCell
from cbmbench.results.groups import Group
from tools.results_page.few_shot import OURS, by_variant, lead, scopes_of, seed_counts
from tools.results_page.sections import compact, gap_text, mean_text

RIVAL = "structcbm"

Sides = Mapping[str, tuple[Group, Group]]


def shared_cells(cells: Sequence[StoredCell]) -> Sides:
    """Ours and the rival's cells for each data set. A seed that one lacks is left out of both."""
    ours, theirs = _cells(cells, OURS), _cells(cells, RIVAL)
    sides: dict[str, tuple[Group, Group]] = {}
    for dataset, seed in sorted(ours.keys() & theirs.keys()):
        our_group, rival = sides.setdefault(dataset, (Group([], OURS), Group([], RIVAL)))
        our_group.cells.append(ours[dataset, seed])
        rival.cells.append(theirs[dataset, seed])
    return sides


def on_the_same_rows(sides: Sides) -> Sides:
    def rows(group: Group) -> list[object]:
        return [cell.row_hashes() for cell in group.cells]

    return {dataset: (ours, theirs) for dataset, (ours, theirs) in sides.items() if rows(ours) == rows(theirs)}


def accuracy_table(sides: Sides) -> str:
    rows = []
    for scope, datasets in scopes_of(list(sides)).items():
        ours, theirs = zip(*(sides[dataset] for dataset in datasets), strict=True)
        means = [mean_text(groups, "accuracy") for groups in (ours, theirs)]
        rows.append([scope, seed_counts(ours), *means, gap_text(lead(ours, theirs), 1)])
    return compact(Table(["Data set", "Seeds", OURS, RIVAL, f"Points over {RIVAL}"], rows, 1).markdown())


def needs_table(sides: Sides) -> str:
    rows = []
    for scope, datasets in ({dataset: [dataset] for dataset in sides} | {"Sum": list(sides)}).items():
        ours, theirs = (_needs([sides[dataset][side] for dataset in datasets]) for side in (0, 1))
        shares = [
            f"{our_side:,.0f} / {rival:,.0f} = {our_side / rival:.3f}"
            for our_side, rival in zip(ours, theirs, strict=True)
        ]
        rows.append([scope, *shares])
    headings = ["Data set", "LLM calls", "Calls and judgements", "LLM tokens", "Tokens with the annotator's"]
    return compact(Table(headings, rows, 1).markdown())


def tuning_table(cells: Sequence[StoredCell]) -> str:
    """The mean accuracy over the data sets, for each learning rate and alpha."""
    grid: dict[float, dict[float, str]] = {}
    for groups in by_variant(cells).values():
        params = groups[0].first.params
        grid.setdefault(params["learning_rate"], {})[params["alpha"]] = mean_text(groups, "accuracy")
    alphas = sorted(grid[min(grid)])
    rows = [[f"{rate:g}", *(grid[rate][alpha] for alpha in alphas)] for rate in sorted(grid)]
    return compact(Table(["Learning rate", *(f"α = {alpha:g}" for alpha in alphas)], rows, 1).markdown())


def _cells(cells: Sequence[StoredCell], method: str) -> dict[tuple[str, int], StoredCell]:
    cells = [cell for cell in cells if cell.result.method == method and not cell.result.n_unlabelled]
    return {(cell.result.dataset, cell.result.seed): cell for cell in cells}


def _needs(groups: Sequence[Group]) -> list[float]:
    """In the order of `needs_table`'s columns: the mean over seeds, summed over the data sets."""
    by_group = [[fmean(column) for column in zip(*map(_cell_needs, group.cells), strict=True)] for group in groups]
    return [sum(column) for column in zip(*by_group, strict=True)]


def _cell_needs(cell: StoredCell) -> tuple[int, int, int, int]:
    figures, llm = cell.summary(), cell.result.models["llm"].name
    llm_tokens = sum(usage.input_tokens + usage.output_tokens for usage in cell.result.usage if usage.model == llm)
    calls, tokens = figures["calls"], figures["input_tokens"] + figures["output_tokens"]
    return calls, calls + figures["judgements"], llm_tokens, tokens
