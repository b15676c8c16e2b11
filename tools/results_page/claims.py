"""The papers' main claims, each as comparisons between a table's cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from cbmbench.metrics.statistics import Gap, mean_gap, paired_gap, unpaired_gap
from cbmbench.results import StoredCell
from cbmbench.tables.leaderboard import outcomes_of
from tools.results_page.stored import StoredTable

Cells = Sequence[StoredCell]
Marks = tuple[object, ...]

# %c has no interval, as single judgements are not stored with a result.
DETECTION_SLACK = 2.0
WITH_FLOOR: dict[object, str] = {"CT-CBM": "CT-CBM with floor", "No floor": "Floor"}
WHOLE_TEST_SPLITS = {"sst2": 1821, "agnews": 7600}


def accuracy(ours: Cells, rival: Cells) -> Gap:
    if (gap := paired_gap(outcomes_of(ours), outcomes_of(rival))) is None:
        raise ValueError(f"{ours[0].folder} and {rival[0].folder} have no seed and row in common.")
    return gap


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


UNITS: dict[object, str] = {
    fewer_concepts: "The rival's concepts minus its own",
    requests_saved: "Test texts minus requests",
    detection: "Its lead in points of %c",
}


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
    also_with_floor: bool = False
    on_average: bool = False

    @property
    def unit(self) -> str:
        return UNITS.get(self.measure, "Its lead in points of accuracy")

    def comparisons(self, table: StoredTable) -> dict[str, list[Gap]]:
        found = {
            f"{dataset} against {rival[0]}" if len(self.rivals) > 1 else dataset: self._gaps(table, dataset, rival)
            for dataset in self.datasets or table.datasets
            for rival in self.rivals
            if all(table.slot(dataset, *marks) for marks in self.sides(rival)[0])
        }
        if self.on_average and all(found.values()):
            return {"mean": [mean_gap(gaps) for gaps in zip(*found.values(), strict=True)]}
        return found

    def sides(self, rival: Marks) -> list[tuple[Marks, Marks]]:
        """Ours and the rival's marks, for each variant."""
        sides = self.ours, rival or self.ours
        swapped = [tuple(WITH_FLOOR.get(mark, mark) for mark in marks) for marks in sides]
        return [sides, (swapped[0], swapped[1])] if self.also_with_floor else [sides]

    def _gaps(self, table: StoredTable, dataset: str, rival: Marks) -> list[Gap]:
        pairs = [[table.cells_of(table.slot(dataset, *marks)) for marks in sides] for sides in self.sides(rival)]
        return [self.measure(*cells) for cells in pairs] if all(map(all, pairs)) else []


CTCBM = ("CT-CBM",)
WHOLE = ("No floor", "whole")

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
            "On AG News and MedAbs it keeps up with its LLM: at most 3.25 points behind, the paper's own widest gap",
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
            "It keeps its black box's accuracy: within 2 points, apart from MedAbs, where the paper loses 6",
            "ctcbm-2",
            accuracy,
            CTCBM,
            [("black box",)],
            floor=-2,
            datasets=("agnews", "dbpedia", "ledgar", "movie_genre"),
            also_with_floor=True,
        ),
        Claim(
            "It has fewer concepts than C3M and CB-LLM, where no floor sets their number",
            "ctcbm-2",
            fewer_concepts,
            CTCBM,
            [("C3M",), ("CB-LLM",)],
        ),
        Claim("It detects its concepts better than C3M", "ctcbm-2", detection, CTCBM, [("C3M",)], also_with_floor=True),
        Claim(
            "Clustering leads to fewer concepts, where no floor sets their number",
            "ctcbm-4",
            fewer_concepts,
            WHOLE,
            [("No floor", "no clustering")],
        ),
        Claim(
            "The identifiability score improves detection on average",
            "ctcbm-4",
            detection,
            WHOLE,
            [("No floor", "no identifiability")],
            also_with_floor=True,
            on_average=True,
        ),
        Claim(
            "CIG gives slightly better detection than TCAV",
            "ctcbm-4",
            detection,
            WHOLE,
            [("No floor", "TCAV")],
            also_with_floor=True,
        ),
        Claim(
            "Correcting up to four concepts a text raises accuracy",
            "ctcbm-8",
            interventions,
            CTCBM,
            also_with_floor=True,
        ),
    ],
}
