"""The papers' main claims, each as comparisons between a table's cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cbmbench.metrics.statistics import Gap
from tools.results_page.gaps import (
    Cells,
    accuracy,
    detection,
    detection_of_the_chosen,
    fewer_concepts,
    interventions,
    requests_saved,
)
from tools.results_page.stored import StoredTable
from tools.results_page.verdicts import Comparison, mean_comparison, with_enough_seeds

Marks = tuple[object, ...]

WITH_FLOOR: dict[object, str] = {"CT-CBM": "CT-CBM with floor", "No floor": "Floor"}
UNITS: dict[object, str] = {
    fewer_concepts: "Concepts saved",
    requests_saved: "Requests saved",
    detection: "Points of %c",
    detection_of_the_chosen: "Points of %c",
}


@dataclass(frozen=True)
class Claim:
    """`measure(ours, rival)` is above `floor` for each rival on each data set. `StoredTable.slot` explains marks."""

    text: str
    table: str
    measure: Callable[[Cells, Cells], Gap | None]
    ours: Marks
    rivals: Sequence[Marks] = ((),)
    floor: float = 0.0
    datasets: Sequence[str] = ()
    also_with_floor: bool = False
    on_average: bool = False

    @property
    def unit(self) -> str:
        return UNITS.get(self.measure, "Points of accuracy")

    def comparisons(self, table: StoredTable) -> list[Comparison]:
        found = [
            self._comparison(table, dataset, rival)
            for dataset in self.datasets or table.datasets
            for rival in self.rivals
            if all(table.slot(dataset, *marks) for marks in self.sides(rival)[0])
        ]
        judged = with_enough_seeds(found)
        return [mean_comparison(judged)] if self.on_average and len(judged) > 1 else found

    def sides(self, rival: Marks) -> list[tuple[Marks, Marks]]:
        """Ours and the rival's marks, for each variant."""
        sides = self.ours, rival or self.ours
        swapped = [tuple(WITH_FLOOR.get(mark, mark) for mark in marks) for marks in sides]
        return [sides, (swapped[0], swapped[1])] if self.also_with_floor else [sides]

    def _comparison(self, table: StoredTable, dataset: str, rival: Marks) -> Comparison:
        name = str(rival[0]) if len(self.rivals) > 1 else ""
        pairs = [[table.cells_of(table.slot(dataset, *marks)) for marks in sides] for sides in self.sides(rival)]
        seeds = set.intersection(*({cell.result.seed for cell in cells} for pair in pairs for cells in pair))
        matched = [[[cell for cell in cells if cell.result.seed in seeds] for cells in pair] for pair in pairs]
        gaps = [gap for pair in matched if seeds and (gap := self.measure(*pair))]
        return (
            Comparison(dataset, name, gaps, len(seeds)) if len(gaps) == len(pairs) else Comparison(dataset, name, [], 0)
        )


CTCBM = ("CT-CBM",)
WHOLE = ("No floor", "whole")

CLAIMS = {
    "StructCBM": [
        Claim(
            "At 10 shots it beats the earlier concept models",
            "structcbm-2",
            accuracy,
            ("StructCBM",),
            [("TBM",), ("CB-LLM",), ("C3M",), ("SparseCBM",)],
        ),
        Claim(
            "It does so with the same encoder, text length and limit on concepts",
            "structcbm-2-matched",
            accuracy,
            ("StructCBM",),
            [("CB-LLM",), ("C3M",), ("SparseCBM",)],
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
            "Discriminative concepts help",
            "structcbm-3",
            accuracy,
            ("With discriminative concepts",),
            [("Prototypes",)],
        ),
        Claim(
            "Tuning the concepts, with regularisation, helps",
            "structcbm-3",
            accuracy,
            ("With regularisation",),
            [("With discriminative concepts",)],
        ),
        Claim(
            "Regularisation improves that tuning",
            "structcbm-3",
            accuracy,
            ("With regularisation",),
            [("With tuning",)],
        ),
        Claim(
            "Fine-tuning the embedder helps",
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
        Claim(
            "It detects the same concepts better than C3M",
            "ctcbm-2",
            detection,
            CTCBM,
            [("C3M",)],
            also_with_floor=True,
        ),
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
            detection_of_the_chosen,
            WHOLE,
            [("No floor", "no identifiability")],
            also_with_floor=True,
            on_average=True,
        ),
        Claim(
            "CIG gives slightly better detection than TCAV",
            "ctcbm-4",
            detection_of_the_chosen,
            WHOLE,
            [("No floor", "TCAV")],
            also_with_floor=True,
        ),
        Claim(
            "CIG gives better detection than random importance",
            "ctcbm-7",
            detection_of_the_chosen,
            WHOLE,
            [("No floor", "random")],
            also_with_floor=True,
        ),
        Claim(
            "Setting up to four concepts a text to people's labels raises accuracy",
            "ctcbm-8",
            interventions,
            CTCBM,
            datasets=("cebab-2",),
            also_with_floor=True,
        ),
    ],
}
