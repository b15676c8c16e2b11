import json
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer

from cbmbench import read_library
from cbmbench.cli.app import app
from cbmbench.data.dataset import DatasetConfig
from cbmbench.metrics.registry import METRICS
from cbmbench.workspace.experiment import expand, make_settings
from cbmbench.workspace.user_methods import method_class
from conftest import ROOT
from quick_methods import BUILT_IN

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("[!.]*/*.md"), *ROOT.glob("results/*/README.md"), *ROOT.glob("docs/*/*.md")]
ROW = r"^\| `(\w+)` \| (\S+) \|"


def page(name):
    return (ROOT / "docs" / name).read_text()


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.S)[1]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_methods_page_lists_its_parameters_and_defaults(name):
    pages = [file.read_text() for file in (ROOT / "docs" / "methods").glob("*.md")]
    sections = [part for text in pages for part in re.split(r"^#+ (?=`)", text, flags=re.M)]
    (section,) = [part for part in sections if f"`{name}`" in part.partition("\n")[0]]
    listed, shared = (dict(re.findall(ROW, text, re.M)) for text in (section, page("methods/backbones.md")))
    defaults = method_class(name).params_type().model_dump(mode="json")
    assert listed.keys() <= defaults.keys()
    for key, value in defaults.items():
        text = json.dumps(value).strip('"')
        stated = (shared | listed)[key]
        # One section can describe methods that differ in their backbone.
        assert stated == text or (key == "backbone" and f"`{text}`" in section), key


def test_every_command_option_config_key_and_metric_is_documented():
    commands = typer.main.get_command(app).commands
    rows = "".join(re.findall(r"^\| .*? \| ", page("running.md"), re.M))
    first_words = set(re.findall(r"`([\w-]+)[ `]", rows))
    assert [name for name in commands if name not in first_words] == []
    assert [
        flag for option in commands["run"].params for flag in option.opts if flag[0] == "-" and flag not in first_words
    ] == []
    named = set(re.findall(r"--[\w-]+", " ".join(file.read_text() for file in (ROOT / "docs").rglob("*.md"))))
    flags = {
        flag for command in commands.values() for option in command.params for flag in option.opts if flag[:2] == "--"
    }
    assert flags - named == set()
    assert [key for key in DatasetConfig.model_fields if f"`{key}`" not in page("datasets.md")] == []
    manual = "".join(map(page, ("running.md", "truth.md", "fitting.md", "spending.md")))
    assert [key for key in METRICS if f"`{key.removeprefix('human_')}`" not in manual] == []


@pytest.mark.parametrize("module", ["", ".backbones", ".banks"])
def test_every_name_of_the_toolkit_is_documented(module):
    names = import_module(f"cbmbench_methods.toolkit{module}").__all__
    assert [name for name in names if not re.search(rf"`{name}[`.(]", page("toolkit.md"))] == []


def test_the_examples_are_valid():
    assert block("plugins.md", "python") == (ROOT / "examples/nearest-mean/cbmbench_nearest_mean.py").read_text()
    Path("sweep.yaml").write_text(block("running.md", "yaml"))
    assert len(expand(make_settings(Path("sweep.yaml"), {}))) == 6
    Path("mine.json").write_text(block("methods/structcbm.md", "json"))
    assert len(read_library("mine.json")) == 3


@pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(ROOT)))
def test_links_lead_somewhere(file):
    targets = re.findall(r"\]\((?!http)([^)#]+)", file.read_text())
    assert [target for target in targets if not (file.parent / target).exists()] == []
