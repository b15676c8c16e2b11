import csv
import io
import json
import unicodedata
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from cbmbench import InputError
from cbmbench.data.files import reading
from cbmbench.data.loading import load_dataset
from cbmbench.runs.data_sources import configs_of
from cbmbench.runs.experiment import make_settings
from conftest import SMALL_EMBEDDER

CLASSES = ["01", "1.10", "NA", "None", "Ärger"]
ROWS = [
    (f'Text {number} on {label}; it says "hi", twice\nand goes on', label) for number in range(10) for label in CLASSES
]


def load(path, **options):
    (config,) = configs_of(make_settings(None, {"datasets": path, **options}))
    return load_dataset(config, None)


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return stream.getvalue()


def saved(text, name="mine.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save("mine.xlsx")
    return "mine.xlsx"


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"text": t, "label": c} for t, c in rows]), "mine.parquet")
    return "mine.parquet"


SAME_AS_CLEAN = {
    "byte-order mark": lambda: saved(delimited(), encoding="utf-8-sig"),
    "CRLF": lambda: saved(delimited().replace("\n", "\r\n")),
    "decomposed accents": lambda: saved(unicodedata.normalize("NFD", delimited())),
    "semicolons": lambda: saved(delimited(delimiter=";")),
    "tabs": lambda: saved(delimited(delimiter="\t"), "mine.tsv"),
    "all quoted": lambda: saved(delimited(quoting=csv.QUOTE_ALL)),
    "empty rows": lambda: saved("\n,\n" + delimited([*ROWS[:7], (), ("", " "), *ROWS[7:]]) + ",\n\n"),
    "header case and spaces": lambda: saved(delimited(header=(" Text", "LABEL "))),
    "label case and spaces": lambda: saved(delimited([*ROWS[:-1], (ROWS[-1][0], " äRGER ")])),
    "other columns": lambda: saved(delimited([(c, 7, t, "") for t, c in ROWS], ("label", "id", "text", ""))),
    "upper-case suffix": lambda: saved(delimited(), "mine.CSV"),
    "JSON Lines": lambda: saved("".join(json.dumps({"Text": t, "label": c}) + "\r\n" for t, c in ROWS), "mine.jsonl"),
    "Parquet": lambda: parquet(ROWS),
    "xlsx": lambda: workbook([["Notes"]], [("text", "label"), (None, None), *ROWS]),
}


@pytest.mark.parametrize("make", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_as_the_clean_one(make):
    clean, other = load(saved(delimited(), "clean.csv")), load(make())
    assert sorted((row.text, row.label) for row in [*other.train, *other.test]) == sorted(ROWS)
    assert (other.classes, other.train, other.test) == (tuple(CLASSES), clean.train, clean.test)
    assert other.fingerprint == clean.fingerprint


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    with pytest.raises(InputError, match="--encoding"):
        load(saved(delimited(), encoding=encoding))
    assert load("mine.csv", encoding=encoding).classes == tuple(CLASSES)


def test_the_split_is_stratified_and_ignores_row_order():
    forwards, backwards = load(saved(delimited())), load(saved(delimited(ROWS[::-1])))
    assert Counter(row.label for row in forwards.test) == dict.fromkeys(CLASSES, 3)
    assert {row.text for row in forwards.test} == {row.text for row in backwards.test}


def test_a_test_file_replaces_the_split():
    dataset = load(saved(delimited()), test_file=saved(delimited([("New", "na")]), "test.csv"))
    assert (len(dataset.train), [(row.text, row.label) for row in dataset.test]) == (50, [("New", "NA")])


def test_numbers_stay_as_typed():
    lines = [f'{{"text": "t{at}", "label": {label}}}\n' for at, label in enumerate(["1.1", "1.10", "2"] * 2)]
    assert load(saved("".join(lines), "mine.jsonl")).classes == ("1.1", "1.10", "2")
    book = openpyxl.load_workbook(workbook([("text", "label"), ("a", 1), ("b", 1), ("c", 1.1), ("d", 1.1)]))
    for row, shown in zip(range(2, 6), ["00", "00", "0.00", "0.00"], strict=True):
        book.worksheets[1].cell(row, 2).number_format = shown
    book.save("mine.xlsx")
    assert load("mine.xlsx").classes == ("01", "1.10")


REFUSED = {
    "row 2 is the header": lambda: saved("Tickets of May\n" + delimited()),
    "no column 'label'; it has text, team.*--label-column": lambda: saved(delimited(header=("text", "team"))),
    "column 'text' twice": lambda: saved("text,Text,label\na,b,c\n"),
    "row 4 has no label": lambda: saved(delimited([*ROWS[:2], ("Unlabelled", " "), *ROWS[2:]])),
    "row 52 has no text": lambda: saved(delimited([*ROWS, ("", "NA")])),
    "one class only": lambda: saved(delimited([(text, "a") for text, _ in ROWS])),
    "row 52 is the only row of the class 'rare'": lambda: saved(delimited([*ROWS, ("Alone", "rare")])),
    "row 3 has 3 fields": lambda: saved("text,label\na,x\nb, and c,y\n"),
    "row 2 has a double quote": lambda: saved('text,label\n"a,x\nb,y\n'),
    "row 52 repeats the header": lambda: saved(delimited() * 2),
    "is empty": lambda: saved(""),
    "over 1,000,000 characters": lambda: saved(delimited([("x" * 1_000_001, "a")])),
    "row 1002 passes the limit of 1,000 classes": lambda: saved(delimited([("t", n) for n in range(5000)])),
    "no xlsx workbook": lambda: saved(delimited(), "mine.xlsx"),
    "not a whole Parquet": lambda: saved(delimited(), "mine.parquet"),
    "on the sheets": lambda: workbook(*[[("text", "label"), *ROWS]] * 2),
    "row 2 holds #N/A": lambda: workbook([("text", "label"), ("a", "#N/A")]),
    "Save it as .csv": lambda: saved("", "mine.xls"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_gets_the_cause_and_the_row(message):
    with pytest.raises(InputError, match=message):
        load(REFUSED[message]())


def test_a_file_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="Give a sample"):
        load(saved(delimited()))


def test_a_run_on_a_file_reports_cut_texts(cli):
    saved(delimited([(f"{t} " + "word " * 300 * (c == "NA"), c) for t, c in ROWS[:10]], ("Body", "Team")))
    columns = ["--text-column", "body", "--label-column", "team"]
    result = cli("run", "-m", "probe", "-d", "mine.csv", *columns, "--embedder", SMALL_EMBEDDER)
    assert (result.code, "1 of 5 texts are longer" in result.out) == (0, True)
