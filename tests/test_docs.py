import json
import re
from pathlib import Path

import pytest
import typer

from cbmbench import read_library
from cbmbench.cli.app import app
from cbmbench.data.dataset import DatasetConfig
from cbmbench.runner.experiment import expand, make_settings
from cbmbench.runner.user_methods import method_class
from conftest import ROOT
from quick_methods import BUILT_IN

PAGES = [ROOT / "README.md", *ROOT.glob("[!.]*/*.md"), *ROOT.glob("results/*/README.md"), *ROOT.glob("docs/*/*.md")]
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
        assert (shared | listed)[key] == text or f"`{text}`" in section, key


def test_every_command_option_and_config_key_is_documented():
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"`{name}" not in page("running.md")] == []
    options = [flag for option in commands["run"].params for flag in option.opts if flag.startswith("-")]
    assert [flag for flag in options if f"`{flag}" not in page("running.md")] == []
    assert [key for key in DatasetConfig.model_fields if f"`{key}`" not in page("datasets.md")] == []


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
