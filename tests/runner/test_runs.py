import importlib
import json
import shutil
from pathlib import Path

import pytest

import cbmbench
from cbmbench.workspace import fingerprint
from cbmbench_methods.probe import Probe
from conftest import SMALL_ANNOTATOR, SMALL_EMBEDDER, SMALL_LLM, flags, predictions_of, write_dataset
from quick_methods import QUICK
from scripted_server import LABELS

PROBE = {"methods": "probe", "datasets": "demo", "embedder": SMALL_EMBEDDER, "out": "run"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m structcmb", "Did you mean 'structcbm'"),
        ("-d ag_news", "Did you mean 'agnews'"),
        ("-m structcbm --set structcbm.alfa=1", "Did you mean 'alpha'"),
        ("-m structcbm --set structcbm.alpha=2", "alpha: Input should be less than or equal to 1"),
        ("--set llm-drect.temperature=1", "Did you mean 'llm-direct'"),
        ("--set alpha", "METHOD.PARAM=VALUE"),
        ("--judge opnai:gpt-4o", "Did you mean 'openai'"),
        ("--judge openai:gpt-4o", "OPENAI_API_KEY is not set"),
        ("--llm gpt-4o", "PROVIDER:MODEL"),
        ("--base-url http://user:secret@127.0.0.1/v1", "without a password"),
        ("--shots 0", "a positive number or 'all'"),
        ("--seeds 1,x", "seeds"),
        ("--price 3", "IN,OUT"),
        ("--format html", "Unknown format"),
        ("-d sst2 --data-dir nowhere", "cbmbench data export sst2"),
        ("-m structcbm --set structcbm.library=none.json", "does not exist"),
        ("-m probe --device abacus", "not available"),
        ("--shots 2 --shots 3", "--shots takes one value"),
        ("--seeds=0 --seeds 1", "--seeds takes one value"),
        ("--price 1,2 --price 3,4", "--price gives compatible:scripted twice"),
        ("--set llm-direct.temperature=0 --set llm-direct.temperature=1", "llm-direct.temperature twice"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_a_mistake_exits_2_before_any_work(arguments, message, server, hosted, cli):
    others = {name: value for name, value in hosted.items() if flags({name: value})[0] not in arguments}
    result = cli("run", "-m", "llm-direct", "-d", "demo", *flags(others), *arguments.split())
    assert (result.code, result.out, server.requests) == (2, "", [])
    assert message in result.err
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_same_run_in_a_new_folder_buys_nothing_and_predicts_the_same():
    options = {"llm": SMALL_LLM, "annotator": SMALL_ANNOTATOR, "judge": SMALL_ANNOTATOR, "embedder": SMALL_EMBEDDER}
    options |= {"methods": [{"method": "structcbm", "params": QUICK["structcbm"] | {"refine": False}}]}
    options |= {"datasets": "demo", "shots": 2, "concept_sample": 6}
    first = cbmbench.run(**options, out="first").cells[0]
    second = cbmbench.run(**options, out="second", max_calls=0).cells[0]
    assert (first["cached_calls"], first["cost_usd"]) == (0, 0)
    assert first["judgements"] > 0
    assert second["cached_calls"] == second["calls"] == first["calls"] > 0
    assert not Path("second/ledger.jsonl").exists()
    assert predictions_of(second) == predictions_of(first)
    assert second["concept_f1"] == first["concept_f1"]
    stored = "".join(file.read_text() for file in Path("first").glob("cells/*/*.json*"))
    assert not any(text in stored for text in LABELS)


def test_only_missing_failed_and_stale_cells_run_again(monkeypatch):
    fitted = []
    original = Probe.fit

    def fit(self, task, context):
        fitted.append(context.seed)
        if fitted == [0]:
            raise ValueError("a slip")
        original(self, task, context)

    monkeypatch.setattr(Probe, "fit", fit)
    train, test = [("cat", "a"), ("car", "b")], [("dog", "a"), ("bus", "b")]
    options = PROBE | {"datasets": write_dataset(train, test), "precision": "fp32"}
    failed, fine = cbmbench.run(**options, seeds=[0, 1]).cells
    assert (failed["status"], failed["reason"], failed["accuracy"]) == ("failed", "ValueError: a slip", None)
    assert fine["status"] == "ok"
    cbmbench.run(**options, seeds=[2, 1, 0])
    assert fitted == [0, 1, 2, 0]
    write_dataset(train, [*test, ("cow", "a")])
    cbmbench.run(**options)
    cbmbench.run(**options | {"precision": "bf16"})
    assert fitted[4:] == [0, 0]
    assert len(cbmbench.load_run("run").cells) == 3


def test_the_source_digest_follows_code_its_order_its_imports_and_prompts(monkeypatch):
    monkeypatch.syspath_prepend(".")
    base = {"__init__.py": "", "method.py": "from .helper import f\nx = f()", "helper.py": "def f(): return 1"}
    base |= {"other.py": "", "prompts/a": "Say it."}

    def digest_with(changes):
        shutil.rmtree("pack", ignore_errors=True)
        for name, text in (base | changes).items():
            Path("pack", name).parent.mkdir(parents=True, exist_ok=True)
            Path("pack", name).write_text(text)
        importlib.invalidate_caches()
        return fingerprint.source_digest.__wrapped__("pack.method")

    unchanged = [{"other.py": "y = 2"}, {"helper.py": 'def f():\n    """One."""\n    return 1  # always'}]
    assert set(map(digest_with, unchanged)) == {digest_with({})}
    both = {"other.py": "def f(): return 2"}
    changed = [
        {},
        {"helper.py": "def f(): return 2"},
        {"prompts/a": "Say no."},
        {"__init__.py": "LIMIT = 1"},
        {"helper.py": "N = 1\nN = 2\ndef f(): return N"},
        {"helper.py": "N = 2\nN = 1\ndef f(): return N"},
        both | {"method.py": "from . import helper, other\nfrom .helper import f\nx = f()"},
        both | {"method.py": "from . import helper, other\nfrom .other import f\nx = f()"},
        {"helper.py": 'def f():\n    """Say it."""\n    return f.__doc__'},
        {"helper.py": 'def f():\n    """Say no."""\n    return f.__doc__'},
    ]
    assert len(set(map(digest_with, changed))) == len(changed)


def test_only_code_that_can_change_an_outcome_makes_cells_stale(monkeypatch):
    def digest_after_changing(part):
        with monkeypatch.context() as patch:
            patch.setattr(
                fingerprint, "read_text", lambda file: file.read_text() + "\nx = 1" * (part in file.as_posix())
            )
            return fingerprint.harness_digest.__wrapped__()

    before = fingerprint.harness_digest()
    assert {digest_after_changing(part) for part in ("tables/", "cli/", "html/")} == {before}
    assert before not in map(digest_after_changing, ["metrics/scores", "local/engine", "prompts/judge_pair"])


def test_an_experiment_file_sweeps_only_its_grid_and_options_win(cli):
    Path("study").mkdir()
    Path("study/sweep.yaml").write_text(f"""
methods:
  - probe
  - {{method: probe, label: strong, params: {{c: 100}}}}
  - {{method: probe, grid: {{c: [0.5, 2]}}}}
datasets: demo
seeds: [0, 1]
test-size: 9
embedder: {SMALL_EMBEDDER}
out: sweep
""")
    cells = cli("run", "study/sweep.yaml", "--seeds", 3, "--format", "json").json()
    assert [(cell["variant"], cell["params"]["c"]) for cell in cells] == [
        ("probe", None),
        ("strong", 100),
        ("probe[c=0.5]", 0.5),
        ("probe[c=2.0]", 2),
    ]
    assert {(cell["seed"], cell["n_test"]) for cell in cells} == {(3, 9)}
    assert len(cbmbench.load_run("study/sweep").cells) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sedes: [1]", "Did you mean 'seeds'"),
        ("methods: [{method: probe, parms: {}}]", "Did you mean 'params'"),
        ("shots: 1\nmethods: probe\nshots: 2", "gives shots twice"),
        ("methods: [probe", "not valid YAML"),
        ("methods: [{method: probe, label: a}, {method: probe, label: a, params: {c: 2}}]", "its own label"),
    ],
)
def test_a_faulty_experiment_file_is_explained(content, message, cli):
    Path("bad.yaml").write_text(content)
    result = cli("run", "bad.yaml", "-d", "demo")
    assert result.code == 2
    assert message in result.err


def test_a_result_of_a_later_release_asks_for_an_upgrade(cli):
    result = Path(cbmbench.run(**PROBE).cells[0]["path"], "result.json")
    result.write_text(json.dumps(json.loads(result.read_text()) | {"version": 99}))
    assert "Upgrade cbmbench" in cli("table", "run").err
    assert "holds no results" in cli("table", "elsewhere").err


def test_a_saved_model_never_chooses_where_a_key_goes(server, hosted):
    cell = cbmbench.run(methods="llm-icl", datasets="demo", test_size=3, **hosted).cells[0]
    with pytest.raises(cbmbench.InputError, match="--base-url"):
        cbmbench.load_model(cell["path"]).predict(["On parcels."])
    assert cbmbench.load_model(cell["path"], base_url=server.url).predict(["On parcels."]).labels == ["delivery"]
