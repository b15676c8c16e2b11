import importlib
import json
import shutil
from pathlib import Path

import pytest

import cbmbench
from cbmbench.workspace import user_methods
from conftest import SMALL_EMBEDDER

CONSTANT = """
from cbmbench import Method, Params, Predictions
from {helper} import PLACE

class Shift(Params):
    shift: int = 0

class Constant(Method):
    params_type = Shift

    def fit(self, task, context):
        self.classes = task.classes

    def predict(self, texts, context):
        return Predictions([self.classes[PLACE + self.params.shift]] * len(texts))

    def save(self, folder):
        pass

    def load(self, folder, classes):
        self.classes = classes
"""


@pytest.fixture
def method_file(tmp_path):
    Path("code").mkdir()
    Path("code", f"{tmp_path.name}.py").write_text("PLACE = 0")
    Path("code/mine.py").write_text(CONSTANT.format(helper=tmp_path.name))
    return "code/mine.py:Constant"


def said(cell):
    return json.loads(Path(cell["path"], "predictions.jsonl").read_text().splitlines()[0])["predicted"]


def test_a_class_in_a_file_runs_and_goes_stale_with_it_and_its_helpers(cli, method_file, tmp_path):
    command = ("run", "-m", method_file, "--set", "Constant.shift=1", "-d", "demo", "--out", "run", "--format", "json")
    (cell,) = cli(*command).json()
    assert (cell["method"], cell["variant"], said(cell)) == ("Constant", "Constant[shift=1]", "delivery")
    assert "up to date" in cli(*command).err
    Path("code", f"{tmp_path.name}.py").write_text("PLACE = 0 - 1")
    assert said(cli(*command).json()[0]) == "billing"
    Path("code/mine.py").write_text(Path("code/mine.py").read_text().replace("PLACE +", "1 +"))
    assert said(cli(*command).json()[0]) == "account"
    assert not [file for file in Path("run/cells").rglob("*.json") if "mine.py" in file.read_text()]


def test_a_saved_model_notices_an_edit_of_its_code(cli, method_file, tmp_path):
    cli("run", "-m", method_file, "-d", "demo", "--out", "run")
    Path("new.csv").write_text("text\nHello.\n")
    Path("code", f"{tmp_path.name}.py").write_text("PLACE = 0  # the first class")
    assert cli("predict", "run", "new.csv").code == 0
    Path("code", f"{tmp_path.name}.py").write_text("PLACE = 1")
    refused, told = cli("predict", "run", "new.csv"), cli("predict", "run", "new.csv", "-m", method_file)
    assert (refused.code, told.code) == (2, 0) and "was edited" in refused.err and "differs" in told.err


def test_a_saved_model_runs_only_a_file_that_this_user_has_named(cli, method_file, monkeypatch):
    cli("run", "-m", method_file, "-d", "demo", "--out", "run")
    Path("new.csv").write_text("text\nHello.\n")
    monkeypatch.setattr(user_methods, "_given_classes", {})
    assert "billing" in cli("predict", "run", "new.csv").out
    assert "-m path/to/file.py:Constant" in cli("predict", "run", "new.csv", "--cache-dir", "another").err
    assert "billing" in cli("predict", "run", "new.csv", "--cache-dir", "another", "-m", method_file).out


def test_each_folder_keeps_its_own_helper(cli, method_file, tmp_path):
    shutil.copytree("code", "copy")
    Path("copy", f"{tmp_path.name}.py").write_text("PLACE = 1 + 1")
    Path("copy/mine.py").write_text(Path("copy/mine.py").read_text().replace("Constant", "Copy"))
    assert "are both imported as" in cli("run", "-m", method_file, "-m", "copy/mine.py:Copy", "-d", "demo").err
    for method, name in ((method_file, "billing"), ("copy/mine.py:Copy", "account"), (method_file, "billing")):
        assert said(cli("run", "-m", method, "-d", "demo", "--format", "json").json()[0]) == name


def test_an_imported_class_is_not_stored_as_its_edited_source(monkeypatch, tmp_path):
    file = Path(f"{tmp_path.name}.py")
    file.write_text(CONSTANT.replace("from {helper} import PLACE", "PLACE = 0"))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(tmp_path.name)

    def answer():
        return said(cbmbench.run(methods=module.Constant, datasets="demo", out="run").cells[0])

    assert answer() == "billing"
    file.write_text(file.read_text().replace("PLACE = 0", "PLACE = 0 + 1"))
    assert answer() == "billing"
    importlib.reload(module)
    assert answer() == "delivery"


def test_two_files_with_one_class_name_keep_their_own_results(cli, method_file):
    shutil.copy("code/mine.py", "code/yours.py")
    Path("code/yours.py").write_text(Path("code/yours.py").read_text().replace("PLACE +", "2 +"))
    for method in (method_file, "code/yours.py:Constant"):
        cli("run", "-m", method, "-d", "demo", "--out", "run")
    assert sorted(map(said, cbmbench.load_run("run").cells)) == ["account", "billing"]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("x = (", "a.py:A", "SyntaxError"),
        ("\nimport nothing_like_it", "a.py:A", "a.py, line 2: ModuleNotFoundError"),
        ("class Mine: pass", "a.py:Mien", "Did you mean 'Mine'?"),
        ("class Mine: pass", "a.py:Mine", "subclass of cbmbench.Method"),
        ("import cbmbench\nclass Mine(cbmbench.Method): pass", "a.py:Mine", "Mine lacks fit, predict"),
        ("", "a.py", "as in a.py:Name"),
        ("", "b.py:A", "Cannot read b.py"),
    ],
)
def test_a_bad_file_gets_a_short_message(cli, source, name, message):
    Path("a.py").write_text(source)
    result = cli("run", "-m", name, "-d", "demo")
    assert (result.code, message in result.err, result.err.count("\n")) == (2, True, 1)


def test_a_class_typed_into_a_notebook_is_never_taken_for_its_earlier_self():
    for place, name in enumerate(("billing", "delivery")):
        notebook = {"__name__": "a_notebook", "PLACE": place}
        exec(CONSTANT.replace("from {helper} import PLACE", ""), notebook)
        (cell,) = cbmbench.run(methods=notebook["Constant"], datasets="demo", out="run").cells
        assert said(cell) == cbmbench.load_model("run").predict(["Hello."]).labels[0] == name
    with pytest.raises(cbmbench.InputError, match=r"subclass of cbmbench\.Method"):
        cbmbench.run(methods=[notebook["Constant"]()], datasets="demo")


@pytest.mark.slow
def test_workers_get_a_class_that_they_cannot_import(cli):
    cli("example")
    command = (
        "run",
        "-m",
        "mine.py:Blend",
        "-d",
        "demo",
        "--seeds",
        "0,1",
        "--embedder",
        SMALL_EMBEDDER,
        "--format",
        "json",
    )
    here, there = (cli(*command, "--jobs", jobs, "--out", jobs).json() for jobs in (1, 2))
    assert [cell["accuracy"] for cell in there] == [cell["accuracy"] for cell in here] != [None, None]


def test_shots_sweep_and_parameters_differ_by_data_set(cli, method_file):
    Path("code/other.csv").write_text("text,label\n" + "".join(f"Text {n}.,{'abc'[n % 3]}\n" for n in range(30)))
    entry = "{method: mine.py:Constant, params: {shift: 1}, per_dataset: {other: {shift: 2}}}"
    Path("code/plan.yaml").write_text(f"methods: [{entry}]\ndatasets: [demo, other.csv]\nshots: [1, 2]\nout: run")
    cells = cli("run", "code/plan.yaml", "--format", "json").json()
    assert [(cell["variant"], cell["shots"], cell["n_train"], said(cell)) for cell in cells] == [
        ("Constant", shots, 3 * shots, name) for name in ("delivery", "c") for shots in (1, 2)
    ]
    assert "1 of 1 cells are up to date" in cli("run", "code/plan.yaml", "--shots", 2, "-d", "demo").err
    Path("code/plan.yaml").write_text(Path("code/plan.yaml").read_text().replace("{other:", "{othre:"))
    assert "Did you mean 'other'?" in cli("run", "code/plan.yaml").err
    assert "such as 1,5,10" in cli("run", "-m", "probe", "-d", "demo", "--shots", "1,,0").err
