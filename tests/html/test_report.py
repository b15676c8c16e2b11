import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import sync_playwright

import cbmbench
from conftest import SMALL_EMBEDDER, flags, write_csv, write_dataset
from scripted_server import LABELS

SCRIPT = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    page = browser.new_page(offline=True)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or problems.append(request.url))

    def show(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield show
    page.close()
    assert problems == []


@pytest.mark.slow
def test_the_report_has_every_part_and_sorts(cli, fitted_run, visit):
    assert cli("report", fitted_run.path, "--out", "report.html").code == 0
    page = visit("report.html")

    def column(number):
        return page.locator(f"#leaderboard tbody td:nth-child({number})").all_inner_texts()

    shown = dict(zip(column(2), column(3), strict=True))
    assert shown == {cell["variant"]: f"{cell['accuracy']:.3f}" for cell in fitted_run.cells}
    page.click("#leaderboard th:has-text('Method')")
    assert column(2) == sorted(shown)
    for descending in (True, False):
        page.click("#leaderboard th:has-text('Accuracy')")
        assert column(3) == sorted(shown.values(), reverse=descending)
    assert page.evaluate("document.querySelector('img').naturalWidth") > 0

    (cell,) = [cell for cell in fitted_run.cells if cell["method"] == "ctcbm"]
    section = page.locator("section", has=page.locator("h2", has_text=re.compile("^ctcbm")))
    assert sum(map(int, section.locator(".matrix td").all_inner_texts())) == cell["n_test"]
    assert section.locator(".concepts tbody tr").count() == cell["n_concepts"]
    assert section.locator(".mistake").count() == round(cell["n_test"] * (1 - cell["accuracy"]))
    for part in (".topics span", ".concepts blockquote", ".diagram path"):
        assert section.locator(part).count() > 0, part
    assert "diagram of tbm" in page.inner_text("#left-out")


def test_texts_labels_and_concepts_stay_text(cli, visit):
    classes = [SCRIPT, "=1+1"]
    train = [("A parcel came.", SCRIPT), ("A fee is due.", "=1+1")]
    dataset = write_dataset(
        train, [("Parcels.", SCRIPT), (f"A parcel came. {SCRIPT}", "=1+1"), (f"Fees due {SCRIPT}", SCRIPT)]
    )
    concepts = [
        cbmbench.Concept(name=f"{label}</svg>", description=f"{text} {SCRIPT}", label=label) for text, label in train
    ]
    cbmbench.write_library("mine.json", concepts)
    params = {"library": "mine.json", "refine": False, "finetune": False}
    entry = {"method": "structcbm", "label": SCRIPT, "params": params}
    cbmbench.run(methods=[entry], datasets=dataset, concept_sample=0, embedder=SMALL_EMBEDDER, out="run")
    assert cli("report", "run").code == 0
    page = visit("run/report.html")
    assert (page.evaluate("window.ran"), page.locator("script, img").count()) == (None, 1)
    assert page.locator(".matrix tr:first-child th").all_inner_texts()[1:] == classes
    assert SCRIPT in page.locator(".mistake blockquote").first.text_content()
    assert "and why not" in page.locator(".mistake").first.text_content()


def test_long_names_that_differ_at_the_end_are_told_apart_and_hide_no_column(cli, visit):
    rows = [("A parcel came.", "a"), ("A fee is due.", "b")]
    methods = [{"method": "probe", "label": "long_" * 25 + end} for end in ("one", "two")]
    cbmbench.run(
        methods=methods, datasets=write_dataset(rows, [("A box came.", "a")]), embedder=SMALL_EMBEDDER, out="run"
    )
    cli("report", "run")
    page = visit("run/report.html")
    assert page.locator(".wide").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    plot = urlopen(page.get_attribute("img", "src")).read().decode()
    assert "_one" in plot and "_two" in plot


def test_several_runs_open_with_plain_sentences_that_fit_a_phone(cli, visit):
    cbmbench.run(methods="probe", datasets="demo", shots=1, embedder=SMALL_EMBEDDER, out="first")
    cbmbench.run(methods="majority", datasets="demo", shots=1, out="second")
    assert cli("report", "first", "second", "--out", "both.html").code == 0
    page, (cell,) = visit("both.html"), cbmbench.load_run("first").cells
    opening = page.inner_text("#summary")
    for part in (
        f"probe was right {cell['accuracy']:.0%}",
        "right 33% of",
        "of the 2 methods",
        "does worst on",
        "no explanations",
    ):
        assert part in opening
    assert page.locator(".classes tr").count() == 2 * 4
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_changed_data_is_left_out_and_named(cli):
    rows = [("A parcel came.", "a"), ("A fee is due.", "b")]
    dataset = write_dataset(rows, [("A parcel went astray.", "b")])
    cbmbench.run(methods="probe", datasets=dataset, embedder=SMALL_EMBEDDER, out="run")
    cli("report", "run")
    assert "went astray" in Path("run/report.html").read_text()
    write_dataset(rows, [("Another row.", "b")])
    assert "changed since the run" in cli("report", "run").err
    assert "Another row" not in Path("run/report.html").read_text()


@pytest.mark.slow
def test_a_models_report_says_why_texts_land_in_each_class(cli, hosted, visit):
    rows = [*LABELS.items(), (f"The courier lost my parcel, and its delivery is late. {SCRIPT}", "billing")]
    options = [
        "--set",
        "anchorcbm.rounds=1",
        "--set",
        "anchorcbm.epochs=1",
        "--set",
        "anchorcbm.threshold=0.4",
        "--folds",
        1,
        *flags(hosted),
    ]
    assert cli("fit", write_csv("rows.csv", rows), "--out", "model", *options).code == cli("report", "model").code == 0
    page, labels = visit("model/report.html"), cbmbench.load_model("model").predict([text for text, _ in rows]).labels
    counted = {
        part.locator("h3").inner_text().split()[0]: sum(map(int, part.locator(".count").all_inner_texts()))
        for part in page.locator(".class").all()
    }
    assert counted == Counter(labels) and page.locator(".reason:not(.none)").count() >= 3
    assert SCRIPT in page.inner_text("#doubts") and page.evaluate("window.ran") is None
    assert page.locator("img, svg, #leaderboard").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
