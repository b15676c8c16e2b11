"""A method's result in a few plain sentences, and class by class."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from cbmbench.data.sampling import commonest
from cbmbench.errors import abridged
from cbmbench.formats import Table, share
from cbmbench.metrics.statistics import LEVEL, accuracy_interval
from cbmbench.results.cells import Prediction
from cbmbench.results.groups import Group
from cbmbench.tables import truth
from cbmbench.tables.leaderboard import Standing, outcomes_of

WEAK_CLASSES_NAMED = 3
WEAK_RECALL = 0.8
FEW_TEXTS = 30
TRUST = ("can mostly be trusted", "can be trusted in part", "should not be taken at their word")
# The limits of the first two, in the unmatched share, the confirmed reasons, and the AUC within classes against people.
UNMATCHED_SHARES, CONFIRMED_SHARES, PEOPLES_AUCS = (0.2, 0.5), (0.8, 0.6), (0.8, 0.65)


class ClassScore(NamedTuple):
    """Over all seeds, while `texts` are those of one."""

    name: str
    texts: int
    precision: float | None
    recall: float | None
    taken_for: str | None


def class_scores(group: Group) -> list[ClassScore]:
    rows = _rows(group)
    gold, predicted = Counter(row.gold for row in rows), Counter(row.predicted for row in rows)
    pairs = Counter((row.gold, row.predicted) for row in rows)
    confused = {name: guess for (name, guess), _ in reversed(pairs.most_common()) if guess not in (None, name)}
    return [
        ClassScore(
            name,
            round(gold[name] / len(group.cells)),
            pairs[name, name] / predicted[name] if predicted[name] else None,
            pairs[name, name] / gold[name] if gold[name] else None,
            confused.get(name),
        )
        for name in dict.fromkeys([*group.first.classes, *sorted(gold), *sorted(filter(None, predicted))])
    ]


def class_table(group: Group) -> Table:
    return Table.of(
        class_scores(group),
        {"Class": lambda score: score.name, "Most often taken for": lambda score: score.taken_for or ""},
        {
            "Texts": lambda s: f"{s.texts:,}",
            "Precision": lambda s: share(s.precision),
            "Recall": lambda s: share(s.recall),
        },
        ["Precision is how often a prediction of the class is right. Recall is how many of its texts are found."],
    )


def summary(group: Group) -> list[str]:
    """Paragraphs on how often it is right, where it fails, and how far its explanations can be trusted."""
    return list(
        filter(None, [_accuracy(group), _changes(group), _unsure(group), _weak_classes(group), _explanations(group)])
    )


def comparison_summary(ranked: Sequence[Standing]) -> list[str]:
    """Of the best among the methods on the same rows, and of the best that explains itself."""
    best, *rest = ranked
    paragraphs = summary(best.group)
    if rest:
        close = [standing.group.name for standing in rest if not standing.is_worse]
        doubt = f", but the evidence does not show it to be better than {abridged(close, 4)}" if close else ""
        paragraphs[0] += f" It scores highest of the {len(ranked)} methods{doubt}."
    explaining = next((standing for standing in ranked if standing.group.first.metrics.n_concepts), best)
    if explaining is not best:
        intro = f"The best that does is {explaining.group.name}, which was right {explaining.accuracy:.0%} of the time."
        paragraphs[-1] += f" {intro} {_explanations(explaining.group)}"
    return paragraphs


def _rows(group: Group) -> list[Prediction]:
    return [row for cell in group.cells for row in cell.predictions()]


def _distinct_texts(group: Group) -> int:
    return len(set(group.cells[0].text_ids()))


def _accuracy(group: Group) -> str:
    result, right, gold = group.first, outcomes_of(group.cells), [row.gold for row in _rows(group)]
    (low, high), guess = accuracy_interval(right), commonest(gold)
    level = gold.count(guess) / len(gold)
    if result.is_final_model:
        folds = int(str(result.notes.get("folds", 1)))
        how = f"In cross-validation over {folds} parts" if folds > 1 else "On held-out rows"
        start = (
            f"{group.name} has learnt from all {result.n_train:,} labelled rows of {result.dataset}. {how}, where "
            f"{result.n_test:,} of them were each predicted by a model fitted without them, it was right"
        )
    else:
        start = f"On {result.n_test:,} texts of {result.dataset} that it had not seen, {group.name} was right"
    doubt = " It is not shown to be better than that." if low <= level else ""
    few = " So few texts give only a rough figure." if _distinct_texts(group) < FEW_TEXTS else ""
    if result.is_final_model and result.concept_list not in (None, "dataset"):
        few += " If the given concepts were made from these rows, the figure flatters it."
    return (
        f"{start} {right.mean():.0%} of the time; on new texts, expect between {low:.0%} and {high:.0%}.{few} "
        f"Always guessing the commonest class, “{guess}”, would be right {level:.0%} of the time.{doubt}"
    ) + (
        ""
        if (rival := result.metrics.black_box_accuracy) is None
        else f" A plain black box, which gives no reasons, was right on {rival:.0%} of the same rows."
    )


def _changes(group: Group) -> str:
    """Since the model that it replaced."""
    from scipy.stats import binomtest

    notes: dict[str, Any] = group.first.notes
    sentences = []
    if "corrections" in notes:
        sentences.append(
            f"It is now right on {notes['corrections_learnt']:,} of the {notes['corrections']:,} corrected rows."
        )
    if "earlier_rows" not in notes:
        return " ".join(sentences)
    sentences.append(f"The earlier model had learnt from {notes['earlier_rows']:,} rows.")
    for key, title in (("concepts_added", "New concepts"), ("concepts_dropped", "Concepts that are gone")):
        if notes[key]:
            sentences.append(f"{title}: {abridged((f'“{name}”' for name in notes[key]), 4)}.")
    if group.first.concepts and not notes["concepts_added"] + notes["concepts_dropped"]:
        sentences.append("The concepts are the same.")
    gained, lost = notes["rows_gained"], notes["rows_lost"]
    if not notes["rows_compared"]:
        return " ".join([*sentences, "No row is known that was held out from both, so they cannot be compared."])
    is_clear = gained != lost and binomtest(gained, gained + lost).pvalue < LEVEL
    outcome = "no clear change" if not is_clear else "a clear gain" if gained > lost else "a clear loss"
    sentences.append(
        f"Of {notes['rows_compared']:,} rows that were held out from both, {gained:,} went from wrong to right and "
        f"{lost:,} from right to wrong, which is {outcome}."
    )
    return " ".join(sentences)


def _unsure(group: Group) -> str:
    from statsmodels.stats.proportion import proportion_confint

    metrics = group.first.metrics
    if metrics.unsure_share is None:
        return ""
    if metrics.accuracy_when_sure is None:
        return "It is unsure of every text, so a person should look at all of its labels."
    sure = round((1 - metrics.unsure_share) * group.first.n_test)
    right = round(metrics.accuracy_when_sure * sure)
    distinct = _distinct_texts(group) / group.first.n_test  # copies of a text are no further evidence
    least = proportion_confint(right * distinct, sure * distinct, method="wilson")[0]
    low, high = proportion_confint(
        metrics.unsure_share * _distinct_texts(group), _distinct_texts(group), method="wilson"
    )
    cut = float(str(group.first.notes.get("not_read_whole", 0)))
    too_long = f"{cut:.0%} of texts are longer than it reads, and are unsure for that reason. " if cut else ""
    return (
        f"It marks {metrics.unsure_share:.0%} of texts as unsure; on new texts, expect between {low:.0%} and "
        f"{high:.0%}. {too_long}On the rows that are not unsure, expect it to be "
        f"right about {metrics.accuracy_when_sure:.0%} of the time, and at least {least:.0%}; "
        f"here that was {right:,} of {sure:,}."
    )


def _weak_classes(group: Group) -> str:
    scores = class_scores(group)
    ranked = sorted((score for score in scores if score.recall is not None), key=lambda score: score.recall or 0)
    weak = [score for score in ranked if (score.recall or 0) < WEAK_RECALL] or ranked[:1]
    parts = [
        f"“{score.name}”, where it finds {score.recall:.0%} of the {score.texts:,} texts"
        + (f" (the commonest wrong answer is “{score.taken_for}”)" if score.taken_for else "")
        for score in weak[:WEAK_CLASSES_NAMED]
    ]
    sentences = [
        "It made no mistake in any class." if ranked[0].recall == 1 else f"It does worst on {'; then on '.join(parts)}."
    ]
    if more := weak[WEAK_CLASSES_NAMED:]:
        sentences.append(f"It also finds under {WEAK_RECALL:.0%} of {abridged(score.name for score in more)}.")
    if untested := [score.name for score in scores if score.recall is None]:
        sentences.append(f"No text of {abridged(untested)} was scored.")
    return " ".join(sentences)


def _explanations(group: Group) -> str:
    def mean(key: str) -> float | None:
        return group.mean_and_spread(key)[0]

    if not group.first.metrics.n_concepts:
        return "It gives no explanations."
    if (unmatched := mean("unmatched_share")) is None:
        return "Its explanations are unchecked, so do not take them at their word."
    is_own_judge, confirmed = truth.is_own_judge(group.first), mean("reason_precision")
    doubts = [sum(unmatched > limit for limit in UNMATCHED_SHARES)]
    if mean("reason_share") is not None:
        doubts.append(sum((confirmed or 0) < limit for limit in CONFIRMED_SHARES))
    if (within := mean("human_concept_auc_within_classes")) is not None:
        doubts.append(sum(within < limit for limit in PEOPLES_AUCS))
    elif is_own_judge:
        doubts.append(1)
    passed, count = (round(mean(name) or 0) for name in ("concepts_passed", "n_concepts"))
    failed = count - passed if (known := mean("concepts_failed")) is None else round(known)
    judge = "The model that labelled them, which is no independent check," if is_own_judge else "Another model"
    sentences = [f"Its explanations {TRUST[max(doubts)]}."]
    if (given := mean("reason_share")) is not None:
        checked = "" if confirmed is None else f", and {confirmed:.0%} of those reasons were confirmed"
        texts = "its training texts" if group.first.is_final_model else "the texts"
        sentences.append(f"It gives a reason for {given:.0%} of {texts}{checked}.")
    sentences.append(
        f"{judge} confirmed that {passed} of {count} concepts mean their names"
        + (
            f", and found against {failed}; {unmatched:.0%} of a typical decision rests on those that failed."
            if failed
            else "."
        )
    )
    if (auc := group.mean_and_spread("human_concept_auc")[0]) is not None:
        sentences.append(
            f"Given a text in which people found a concept and one in which they did not, it tells which is which "
            f"{auc:.0%} of the time"
            + ("" if within is None else f", and {within:.0%} if both are of one class")
            + "; chance gives 50%."
        )
    return " ".join(sentences)
