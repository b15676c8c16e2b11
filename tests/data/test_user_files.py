import csv
import io
import json
import unicodedata
from collections import Counter
from datetime import date
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from cbmbench import InputError, load_model, run
from cbmbench.data import readers
from cbmbench.data.loading import load_dataset
from cbmbench.data.records import Source
from cbmbench.workspace.experiment import configs_of, make_settings
from conftest import SMALL_ANNOTATOR, SMALL_EMBEDDER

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
    "a title above the header": lambda: saved("Tickets, May; all\nExported today\n\n" + delimited(delimiter=";")),
    "a wide title with quotes": lambda: saved('"Q3" export' + ", and" * 15 + "\n" + delimited()),
    "many trailing separators": lambda: saved(delimited([(*ROWS[0], *[""] * 15), *ROWS[1:]])),
    "two files joined": lambda: saved(delimited(ROWS[:20]) + "\ufeff" + delimited(ROWS[20:])),
    "no-break and doubled spaces": lambda: saved(delimited([*ROWS[:-1], (ROWS[-1][0], "\xa0Ärger\u200b")])),
    "a JSON array": lambda: saved(json.dumps([{"text": t, "label": c} for t, c in ROWS], indent=1), "mine.json"),
    "a sheet with a title": lambda: workbook([["Tickets"], [], ("text", "label"), *ROWS]),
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
    "--no-header if it has no header": lambda: saved(delimited(ROWS[1:], ROWS[0])),
    "no column 'label'; it has text, team.*--label-column": lambda: saved(delimited(header=("text", "team"))),
    "column 'text' twice": lambda: saved("text,Text,label\na,b,c\n"),
    "no training rows with both": lambda: saved(delimited([(text, "#N/A") for text, _ in ROWS])),
    "row 42 has a double quote": lambda: saved(delimited(ROWS[:40]) + '"Free" it was not,NA\n'),
    "row 52 has 30 fields": lambda: saved(delimited([*ROWS, range(30)])),
    "line 3, is not valid JSON": lambda: saved('[\n{"text": "a", "label": "b"},\n{"te', "mine.json"),
    "one class only": lambda: saved(delimited([(text, "a") for text, _ in ROWS])),
    "row 52 is the only row of the class 'rare'": lambda: saved(delimited([*ROWS, ("Alone", "rare")])),
    "row 3 has 3 fields": lambda: saved("text,label\na,x\nb, and c,y\n"),
    "row 2 has a double quote": lambda: saved('text,label\n"a,x\nb,y\n'),
    "is empty": lambda: saved(""),
    "over 1,000,000 characters": lambda: saved(delimited([("x" * 1_000_001, "a")])),
    "row 1002 passes the limit of 1,000 classes": lambda: saved(delimited([("t", n) for n in range(5000)])),
    "no xlsx workbook": lambda: saved(delimited(), "mine.xlsx"),
    "not a whole Parquet": lambda: saved(delimited(), "mine.parquet"),
    "on the sheets": lambda: workbook(*[[("text", "label"), *ROWS]] * 2),
    "row 2 has the date": lambda: workbook([("text", "label"), ("a", date(2026, 1, 2))]),
    "Save it as .csv": lambda: saved("", "mine.xls"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_gets_the_cause_and_the_row(message):
    with pytest.raises(InputError, match=message):
        load(REFUSED[message]())


def test_a_file_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(readers, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="Give a sample"):
        load(saved(delimited()))


def test_a_run_on_a_file_reports_cut_texts(cli):
    saved(delimited([(f"{t} " + "word " * 300 * (c == "NA"), c) for t, c in ROWS[:10]], ("Body", "Team")))
    columns = ["--text-column", "body", "--label-column", "team"]
    result = cli("run", "-m", "probe", "-d", "mine.csv", *columns, "--embedder", SMALL_EMBEDDER)
    assert result.code == 0
    assert "1 of 5 texts are longer" in result.out


def pairs(dataset):
    return sorted((row.text, row.label) for row in [*dataset.train, *dataset.test])


PLAIN = [(f"{word} number {number}", word) for number in range(4) for word in ("fee", "box")]


@pytest.mark.parametrize("make", [lambda: saved(delimited(ROWS[1:], ROWS[0], delimiter=";")), lambda: workbook(ROWS)])
def test_a_file_without_a_header_has_numbered_columns(make):
    assert pairs(load(make(), no_header=True)) == sorted(ROWS)
    assert pairs(load(make(), no_header=True, text_column=1, label_column=2)) == sorted(ROWS)
    with pytest.raises(InputError, match=r"no column 'body'.*by its number"):
        load(make(), no_header=True, text_column="body")


def test_without_a_header_a_comma_in_a_text_never_cuts_it():
    with pytest.raises(InputError, match="row 2 has 1 fields"):
        list(readers.read_records(Source(Path(saved("Hello, it broke\nIt is late\n")), ["1"], has_header=False)))


@pytest.mark.parametrize("blank", ["", " ", "NaN", "#N/A", "#DIV/0!", None, float("nan")])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx"])
def test_blank_cells_are_counted_and_are_neither_class_nor_text(kind, blank):
    rows = [("Not sorted yet", blank), (blank, "fee"), *PLAIN]
    make = {
        "csv": lambda: saved(delimited(rows)),
        "jsonl": lambda: saved("\n" + "".join(json.dumps({"text": t, "label": c}) + "\n" for t, c in rows), "a.jsonl"),
        "xlsx": lambda: workbook([("text", "label"), *rows]),
    }
    dataset = load(make[kind]())
    unit = "line" if kind == "jsonl" else "row"
    assert (pairs(dataset), dataset.unlabelled_texts) == (sorted(PLAIN), ["Not sorted yet"])
    assert f"8 labelled rows, 1 unlabelled ({unit} 2), 1 without text ({unit} 3)" in dataset.warnings[0]


@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize(
    "texts", [['"It never came, I said', "Plain", 'I got 13"'], ['"Free" it was not'], ['"Never closed', 'a "b" c']]
)
def test_a_quote_that_starts_a_text_in_a_tsv_is_part_of_it(texts, label_first):
    rows = [*PLAIN[:4], *((text, "fee") for text in texts), *PLAIN[4:]]
    lines = ["\t".join(row[::-1] if label_first else row) + "\n" for row in [("text", "label"), *rows]]
    assert pairs(load(saved("".join(lines), "mine.tsv"))) == sorted(rows)


def test_a_quote_merges_no_tsv_rows_that_lack_their_last_cell():
    rows = [('"Late', "box"), ('Only 5"', "fee"), *PLAIN]
    lines = [f"1\t{text}\t{label}" + "\tnote" * (at > 0) for at, (text, label) in enumerate(rows)]
    assert pairs(load(saved("\n".join(["id\ttext\tlabel\tnote", *lines]), "mine.tsv"))) == sorted(rows)


def test_a_quoted_tsv_keeps_the_tabs_and_line_breaks_in_its_texts():
    rows = [*PLAIN, ("if late:\n\tcomplain()", "box"), ("a\tb", "fee")]
    assert pairs(load(saved(delimited(rows, delimiter="\t"), "mine.tsv"))) == sorted(rows)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.0", "1.0", "1", "0", "0.0"], ("0", "1")),
        (["IT\xa0desk", "IT\xa0desk", "IT desk", "IT  desk", "HR", "HR"], ("HR", "IT desk")),
        (["HR", "\uff28\uff32", "IT", "IT"], ("HR", "IT")),
        (["1.0", "01", "1.10", "1.1", "NA"] * 2, ("01", "1.0", "1.1", "1.10", "NA")),
    ],
)
def test_spellings_of_one_label_are_one_class(labels, classes):
    assert load(saved(delimited([(f"text {at}", label) for at, label in enumerate(labels)]))).classes == classes


def test_test_labels_that_never_occur_in_training_are_refused():
    with pytest.raises(InputError, match=r"No test label of mine \(0, 1\) occurs in training"):
        load(saved(delimited(PLAIN)), test_file=saved(delimited([("a", 0), ("b", 1)]), "test.csv"))


def test_repeated_text_columns_are_joined(cli):
    saved(delimited([(text, "" if label == "fee" else "More.", label) for text, label in PLAIN], ("a", "b", "label")))
    texts = {text for text, _ in pairs(load("mine.csv", text_column=["a", "b"]))}
    assert {"fee number 0", "box number 0\nMore."} < texts
    options = ["--text-column", "a", "--text-column", "b", "--embedder", SMALL_EMBEDDER, "--out", "run"]
    assert cli("run", "-m", "probe", "-d", "mine.csv", *options).code == 0
    assert "no column 'b'" in cli("predict", "run", saved("a\nfee\n", "new.csv")).err


THAI = {"network": ["อินเทอร์เน็ต", "ไวไฟ", "สัญญาณเครือข่าย"], "billing": ["ใบแจ้งหนี้", "การชำระเงิน", "ค่าบริการ"]}
THAI_ROWS = [
    (f"{start}{word}มีปัญหา", label) for label in THAI for word in THAI[label] for start in ("วันนี้", "ตอนนี้", "เมื่อวาน", "")
]


@pytest.mark.slow
def test_texts_in_another_script_get_a_multilingual_embedder():
    (cell,) = run(methods="probe", datasets=saved(delimited(THAI_ROWS)), out="run").cells
    assert cell["accuracy"] > 0.5
    assert load_model("run").predict(["ไวไฟช้ามาก", "ขอใบแจ้งหนี้ใหม่"]).labels == ["network", "billing"]
    assert any("so the embedder is" in warning and "multilingual" in warning for warning in cell["warnings"])


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ({"methods": "probe", "embedder": SMALL_EMBEDDER}, "--embedder"),
        ({"methods": [{"method": "finetune", "params": {"backbone": SMALL_EMBEDDER}}]}, "METHOD.backbone"),
        ({"methods": "tbm", "llm": "compatible:any", "annotator": SMALL_ANNOTATOR}, "--annotator"),
    ],
)
def test_a_model_that_cannot_read_the_texts_is_refused(options, mend, server):
    address = {"base_url": server.url} if "llm" in options else {}
    with pytest.raises(InputError, match=f"does not know the script of 24 of the 24.*{mend}"):
        run(datasets=saved(delimited(THAI_ROWS)), concept_sample=0, **options, **address)
    assert not server.requests
