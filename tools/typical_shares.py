"""python -m tools.typical_shares DATA_DIR

Write the shares behind `--dry-run`'s typical figures from the stored runs, and print how they do on each data set
when they are taken from the others alone.
"""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from cbmbench.accounting.prices import Price
from cbmbench.api.llm import Work
from cbmbench.errors import configure_libraries
from cbmbench.results.bundles import BUNDLE_FILE
from cbmbench.results.cells import read_cells
from cbmbench.results.schema import Result
from cbmbench.runner.estimate import forecast
from cbmbench.runner.typical import SHARES_FILE, Shares, by_step, most_amount, typical_dollars, typical_use
from cbmbench.workspace.experiment import make_settings

PRICE = Price(1.0, 4.0, "given")  # only the ratio of the two matters here


@dataclass(frozen=True)
class Observed:
    result: Result
    works: Sequence[Work]
    most_concepts: int | None

    def used(self, step: str) -> tuple[int, int, int]:
        steps = [usage for usage in self.result.usage if usage.step == step]
        amount = sum(usage.judgements or usage.calls for usage in steps)
        return amount, sum(usage.input_tokens for usage in steps), sum(usage.output_tokens for usage in steps)

    @property
    def dollars(self) -> float:
        return sum(PRICE.of(*self.used(step)[1:]) for step in {work.step for work in self.works})


def stored_cells() -> list[Result]:
    """For each method, data set and seed, the fit that asked the most of its models: the others are ablations."""
    results = [cell.result for bundle in sorted(Path("results").rglob(BUNDLE_FILE)) for cell in read_cells(bundle)]
    plain = [r for r in results if r.status == "ok" and r.usage and not r.concept_list and not r.control]
    plain.sort(key=lambda r: (r.shots in (10, "all"), sum(u.input_tokens for u in r.usage)))
    return list({(result.method, result.dataset, result.seed): result for result in plain}.values())


def observe(result: Result, data_dir: Path, cache: str) -> Iterator[Observed]:
    options = {
        "methods": [{"method": result.method, "params": result.params}],
        "datasets": result.dataset,
        "shots": result.shots,
        "seeds": result.seed,
        "test_size": result.n_test,
        "eval_split": result.eval_split,
        "unlabelled": result.n_unlabelled or 0,
        "concept_sample": 0,
    }
    for part in forecast(make_settings(None, options | {"data_dir": data_dir, "cache_dir": cache})):
        if part.works:
            yield Observed(result, part.works, part.n_concepts[1] if part.n_concepts else None)


def shares_of(cells: Sequence[Observed]) -> Shares:
    """Each data set counts alike."""
    found: dict[str, dict[str, list[list[float]]]] = {}
    for cell in cells:
        for (step, _), work in by_step(cell.works).items():
            if most_amount(work):
                bounds = most_amount(work), work.input_tokens[1], work.output_tokens[1]
                shares = [min(used / most, 1) for used, most in zip(cell.used(step), bounds, strict=True)]
                found.setdefault(step, {}).setdefault(cell.result.dataset, []).append(shares)
    return {
        step: {
            name: float(f"{fmean(fmean(seed[at] for seed in seeds) for seeds in datasets.values()):.3g}")
            for at, name in enumerate(("amount", "input", "output"))
        }
        for step, datasets in found.items()
    }


def concept_share(cells: Sequence[Observed]) -> float | None:
    shares = [(cell.result.metrics.n_concepts or 0) / cell.most_concepts for cell in cells if cell.most_concepts]
    return round(fmean(shares), 3) if shares else None


def held_out_ratios(cells: Sequence[Observed]) -> dict[str, float]:
    """The typical dollars over the real ones, with every token of the stored run at one price."""
    ratios: dict[str, list[float]] = {}
    for cell in (cell for cell in cells if cell.dollars):
        others = shares_of([other for other in cells if other.result.dataset != cell.result.dataset])
        if use := typical_use(cell.works, others):
            dollars = typical_dollars(use, {step.model: PRICE for step in use}) or 0
            ratios.setdefault(cell.result.dataset, []).append(dollars / cell.dollars)
    return {dataset: fmean(seeds) for dataset, seeds in ratios.items()}


def main(data_dir: Path) -> None:
    configure_libraries()
    by_method: dict[str, list[Observed]] = {}
    with tempfile.TemporaryDirectory() as cache:
        for result in stored_cells():
            by_method.setdefault(result.method, []).extend(observe(result, data_dir, cache))
    steps = {method: shares_of(cells) for method, cells in sorted(by_method.items())}
    concepts = {method: share for method in steps if (share := concept_share(by_method[method]))}
    SHARES_FILE.write_text(json.dumps({"steps": steps, "concepts": concepts}, indent=1) + "\n")
    rows = [
        [method, len(ratios), sum(0.5 <= ratio <= 2 for ratio in ratios), min(ratios), max(ratios)]
        for method in steps
        if (ratios := list(held_out_ratios(by_method[method]).values()))
    ]
    header = ["Method", "Data sets", "Within a factor of 2", "Lowest", "Highest"]
    print(tabulate(rows, header, "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
