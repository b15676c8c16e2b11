import ast
import json
import re
from importlib import import_module
from pathlib import Path

import pytest

import cbmbench
from conftest import ROOT, SMALL_EMBEDDER, flags
from installing import install, python

EXAMPLE = ROOT / "examples" / "nearest-mean"


def fake_plugin(name, source):
    folder = Path("site", f"{name}-1.0.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(f"[cbmbench]\nplugin = {name}\n")
    Path("site", f"{name}.py").write_text(f"from cbmbench import hookimpl\n{source}")


@pytest.mark.slow
def test_the_example_plugin_installs_runs_and_passes_its_check():
    assert len((EXAMPLE / "cbmbench_nearest_mean.py").read_text().splitlines()) <= 50
    path = [install(EXAMPLE, "site")]
    command = ["run", "-m", "nearest-mean", "-d", "demo", "--set", "nearest-mean.normalize=false", "--format", "json"]
    (cell,) = json.loads(python("-m", "cbmbench", *command, "--embedder", SMALL_EMBEDDER, path=path).stdout)
    assert cell["variant"] == "nearest-mean[normalize=false]"
    assert cell["accuracy"] > 0.7
    checked = python("-m", "pytest", "-p", "no:cacheprovider", EXAMPLE / "test_nearest_mean.py", path=path)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.slow
def test_the_example_concept_method_asks_the_llm_and_passes_its_check(hosted):
    project = ROOT / "examples" / "asked-concepts"
    path = [install(project, "site")]
    command = ["run", "-m", "asked-concepts", "-d", "demo", "--format", "json", *flags(hosted)]
    (cell,) = json.loads(python("-m", "cbmbench", *command, path=path).stdout)
    assert (cell["calls"], cell["n_concepts"]) == (3, 9)
    assert cell["accuracy"] > 0.6
    checked = python("-m", "pytest", "-p", "no:cacheprovider", project / "test_asked_concepts.py", path=path)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.slow
def test_the_demo_runs_from_the_installed_wheel(hosted):
    site = install(ROOT, "site")
    where = python(
        "-c", "import cbmbench, cbmbench_methods as m, cbmbench_datasets as d; print(cbmbench, m, d)", path=[site]
    )
    assert where.stdout.count(str(site)) == 3
    assert len(list(site.glob("*/py.typed"))) == 3
    del hosted["price"]
    result = python("-m", "cbmbench", "demo", *flags(hosted), path=[site])
    assert result.returncode == 0, result.stderr
    assert all(f"| {name}" in result.stdout for name in ("probe", "structcbm", "ctcbm", "anchorcbm"))
    assert max(len(line) for line in result.stdout.splitlines() if line.startswith("|")) <= 100
    assert "- Label: billing" in result.stdout
    assert len(python("-m", "cbmbench", "leaderboard", "stored", "-d", "sst2", path=[site]).stdout.splitlines()) > 10


@pytest.mark.slow
def test_the_example_variant_of_ctcbm_runs_as_a_plugin(hosted, tiny_bert):
    path, name = [install(ROOT / "examples" / "informative-concepts", "site")], "informative-concepts"
    params = {"backbone": tiny_bert, "finetuned": "true", "kept": 3}
    command = ["run", "-m", name, "-d", "demo", "--format", "json", *flags(hosted)]
    command += [f"--set={name}.{key}={value}" for key, value in params.items()]
    (cell,) = json.loads(python("-m", "cbmbench", *command, path=path).stdout)
    assert cell["n_concepts"] == 3 and cell["accuracy"] > 0.6


def test_a_broken_plugin_stops_nothing_and_a_duplicate_fails_when_chosen():
    fake_plugin("crashes", "raise RuntimeError('no')")
    fake_plugin("misspells", "@hookimpl\ndef register_method(register): pass")
    fake_plugin(
        "clashes", "@hookimpl\ndef register_methods(register): register('probe', 'a:B'); register('gone', 'a:B')"
    )
    listed = python("-m", "cbmbench", "list", "methods", path=["site"])
    assert listed.returncode == 0
    assert "structcbm" in listed.stdout
    assert all(f"{name}:plugin is broken" in listed.stderr for name in ("crashes", "misspells"))
    for method, message in (("probe", "clashes:plugin"), ("gone", "cannot be loaded")):
        chosen = python("-m", "cbmbench", "run", "-m", method, "-d", "demo", path=["site"])
        assert chosen.returncode == 2
        assert message in chosen.stderr


@pytest.mark.slow
def test_a_plugin_can_bring_a_provider_and_a_data_set():
    source = f"""
from cbmbench import Completion, Provider

class Parrot(Provider):
    def complete(self, request, seed):
        return Completion(text=self.model, input_tokens=500, output_tokens=1)

@hookimpl
def register_llm_providers(register):
    register("parrot", "brings:Parrot")

@hookimpl
def register_datasets(register):
    register("shop", {str(ROOT / "datasets_cfg/cbmbench_datasets/demo.yaml")!r})
"""
    fake_plugin("brings", source)
    command = ["run", "-m", "llm-direct", "-d", "shop", "--llm", "parrot:billing", "--format", "json"]
    (cell,) = json.loads(python("-m", "cbmbench", *command, path=["site"]).stdout)
    assert (cell["dataset"], cell["accuracy"], cell["calls"]) == ("shop", pytest.approx(1 / 3), 60)


def test_a_plugins_metric_joins_a_finished_run_and_a_broken_one_stops_nothing():
    cbmbench.run(methods="majority", datasets="demo", out="run")
    source = """
def rows(cell): return len(cell.gold)
def broken(cell): return 1 / 0
def short(frame): return frame[["variant", "rows"]]

@hookimpl
def register_metrics(register):
    register("rows", "adds:rows")
    register("broken", "adds:broken")
    register("accuracy", "adds:rows")

@hookimpl
def register_tables(register):
    register("short", "adds:short")
"""
    fake_plugin("adds", source)
    result = python("-m", "cbmbench", "table", "run", "--layout", "short", "--format", "json", path=["site"])
    assert json.loads(result.stdout) == [{"variant": "majority", "rows": 60}]
    assert "'broken' fails" in result.stderr and "'accuracy' has the name of another figure" in result.stderr


@pytest.mark.parametrize("command", [["--help"], ["list", "methods"], ["list", "datasets"], ["list", "llms"]])
def test_listing_imports_nothing_heavy(command):
    result = python("-X", "importtime", "-m", "cbmbench", *command)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "openai"}


def imports_of(folder):
    files = (ROOT / folder).rglob("*.py") if (ROOT / folder).is_dir() else [folder]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names}


def test_methods_use_only_public_names_and_the_harness_imports_no_method():
    from_harness = {name for name in imports_of("methods") if name.split(".")[0] == "cbmbench"}
    assert from_harness
    assert from_harness <= {f"cbmbench.{name}" for name in cbmbench.__all__}
    toolkit = [import_module(f"cbmbench_methods.toolkit{part}") for part in ("", ".backbones", ".banks")]
    public = {f"{module.__name__}.{name}" for module in toolkit for name in module.__all__}
    users = [
        file
        for folder in ("methods", "examples")
        for file in (ROOT / folder).rglob("*.py")
        if "toolkit" not in file.parts
    ]
    used = {name for file in users for name in imports_of(file) if name.startswith("cbmbench_methods.toolkit.")}
    used |= {
        f"cbmbench_methods.{name}" for file in users for name in re.findall(r"(?<![.\w])toolkit\.\w+", file.read_text())
    }
    assert used <= public and len(used) > 40
    assert not [name for name in imports_of("harness") if name.startswith(("cbmbench_methods", "cbmbench_datasets"))]
    assert all(hasattr(cbmbench, name) for name in cbmbench.__all__)
