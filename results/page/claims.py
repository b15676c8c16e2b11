"""The papers' main claims, each as comparisons between a table's cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from cbmbench.runs.results import StoredCell
from results.page.stored import StoredTable
from results.page.verdicts import Gap, paired_gap, unpaired_gap

Cells = Sequence[StoredCell]
Marks = tuple[object, ...]

# %c has no interval, as single judgements are not stored with a result.
DETECTION_SLACK = 2.0
WHOLE_TEST_SPLITS = {"sst2": 1821, "agnews": 7600}


def accuracy(ours: Cells, rival: Cells) -> Gap:
    def right(cells: Cells) -> np.ndarray:
        rows = [cell.predictions() for cell in cells]
        by_seed = np.array([[row.gold == row.predicted for row in own] for own in rows])
        # Dev rows can differ by seed, and then there is nothing to average row by row.
        return by_seed if len({tuple(row.index for row in own) for own in rows}) == 1 else by_seed.reshape(1, -1)

    return paired_gap(right(ours), right(rival))


def fewer_concepts(ours: Cells, rival: Cells) -> Gap:
    return Gap(_mean(rival, "n_concepts") - _mean(ours, "n_concepts"))


def detection(ours: Cells, rival: Cells) -> Gap:
    return Gap(100 * (_mean(ours, "bank_f1") - _mean(rival, "bank_f1")), slack=DETECTION_SLACK)


def interventions(ours: Cells, _: Cells) -> Gap:
    (result,) = (cell.result for cell in ours)
    curve = result.metrics.accuracy_by_interventions or []
    return unpaired_gap(curve[-1], curve[0], result.concept_sample or 0)


def requests_saved(ours: Cells, _: Cells) -> Gap:
    return Gap(WHOLE_TEST_SPLITS[ours[0].result.dataset] - _mean(ours, "calls") - _mean(ours, "judgements"))


def _mean(cells: Cells, figure: str) -> float:
    return fmean(cell.summary()[figure] for cell in cells)


UNITS = {fewer_concepts: "concepts fewer", requests_saved: "requests fewer", detection: "points of %c"}


@dataclass(frozen=True)
class Claim:
    """`measure(ours, rival)` is above `floor` for each rival on each data set. `StoredTable.slot` explains marks."""

    text: str
    table: str
    measure: Callable[[Cells, Cells], Gap]
    ours: Marks
    rivals: Sequence[Marks] = ((),)
    floor: float = 0.0
    datasets: Sequence[str] = ()

    @property
    def unit(self) -> str:
        return UNITS.get(self.measure, "points of accuracy")

    def gaps(self, table: StoredTable) -> Iterator[tuple[str, Gap | None]]:
        for dataset in self.datasets or table.datasets:
            for marks in self.rivals:
                ours, rival = table.slot(dataset, *self.ours), table.slot(dataset, *(marks or self.ours))
                if ours and rival:
                    cells = table.cells_of(ours), table.cells_of(rival)
                    name = f"{dataset} against {marks[0]}" if len(self.rivals) > 1 else dataset
                    yield name, self.measure(*cells) if all(cells) else None


# The authors' figures follow their floor of three concepts a class, so their claims are judged on that variant.
CTCBM = ("CT-CBM with floor",)
WHOLE = ("Floor", "whole")

CLAIMS = {
    "StructCBM": [
        Claim(
            "At 10 shots it beats the earlier concept models on every data set",
            "structcbm-2",
            accuracy,
            ("StructCBM",),
            [("TBM",), ("CB-LLM",), ("C3M",), ("SparseCBM",)],
        ),
        Claim(
            "On AG News and MedAbs it is comparable to its LLM: within 3.25 points, the paper's own widest gap",
            "structcbm-2",
            accuracy,
            ("StructCBM",),
            [("llm-direct",), ("llm-icl",)],
            floor=-3.25,
            datasets=("agnews", "medabs"),
        ),
        Claim(
            "Discriminative concepts help on every data set",
            "structcbm-3",
            accuracy,
            ("With discriminative concepts",),
            [("Prototypes",)],
        ),
        Claim(
            "Tuning the concepts, with regularisation, helps on every data set",
            "structcbm-3",
            accuracy,
            ("With regularisation",),
            [("With discriminative concepts",)],
        ),
        Claim(
            "Regularisation improves that tuning on every data set",
            "structcbm-3",
            accuracy,
            ("With regularisation",),
            [("With tuning",)],
        ),
        Claim(
            "Fine-tuning the embedder helps on every data set",
            "structcbm-3",
            accuracy,
            ("With fine-tuning",),
            [("With regularisation",)],
        ),
        Claim("Five shots beat one", "structcbm-4c", accuracy, (5,), [(1,)]),
        Claim("Ten shots beat five", "structcbm-4c", accuracy, (10,), [(5,)]),
        Claim(
            "Building it takes fewer requests, judgements included, than one for each text of the whole test split",
            "structcbm-8",
            requests_saved,
            ("Calls",),
        ),
    ],
    "CT-CBM": [
        Claim(
            "It keeps its black box's accuracy: within 2 points", "ctcbm-2", accuracy, CTCBM, [("black box",)], floor=-2
        ),
        Claim("It has fewer concepts than C3M and CB-LLM", "ctcbm-2", fewer_concepts, CTCBM, [("C3M",), ("CB-LLM",)]),
        Claim("It detects its concepts better than C3M", "ctcbm-2", detection, CTCBM, [("C3M",)]),
        Claim(
            "Clustering leads to fewer concepts, where no floor sets their number",
            "ctcbm-4",
            fewer_concepts,
            ("No floor", "whole"),
            [("No floor", "no clustering")],
        ),
        Claim(
            "The identifiability score improves detection",
            "ctcbm-4",
            detection,
            WHOLE,
            [("Floor", "no identifiability")],
        ),
        Claim("CIG gives better detection than TCAV", "ctcbm-4", detection, WHOLE, [("Floor", "TCAV")]),
        Claim("Correcting up to four concepts a text raises accuracy", "ctcbm-8", interventions, CTCBM),
    ],
}
