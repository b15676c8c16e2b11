"""Nothing that was finished or paid for is lost, and nothing damaged is used."""

import gc
import gzip
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import cbmbench
from cbmbench.files import recover_folders
from conftest import SMALL_EMBEDDER, flags, write_dataset

DIRECT = ["run", "-m", "llm-direct", "-d", "demo", "--test-size", 6, "--out", "run"]

UNTUNED = {"refine": False, "finetune": False}


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def tickets_file(folder, count):
    rows = [
        f"{folder} {n} on {word},{label}\n"
        for n in range(count)
        for word, label in [("fees", "billing"), ("parcels", "delivery")]
    ]
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "tickets.csv").write_text("text,label\n" + "".join(rows))
    return f"{folder}/tickets.csv"


@pytest.mark.parametrize(
    ("fault", "limit", "code"), [(None, ["--max-calls", 6], 3), ((401, {}), [], 2), ((400, {"message": "No"}), [], 1)]
)
def test_a_rerun_that_fails_leaves_the_finished_cell(fault, limit, code, server, hosted, cli):
    cli(*DIRECT, *flags(hosted))
    shutil.copytree("run", "reference")
    before = contents("run/cells")
    server.fault = lambda number, body: fault
    assert cli(*DIRECT, *flags(hosted | {"base_url": f"{server.url}/other"}), *limit).code == code
    assert contents("run/cells").items() >= before.items()
    table = cli("table", "run").out
    assert "1.000" in table and "A later attempt failed" in table
    assert cli("check", "run", "--against", "reference").code == 1
    assert "up to date" in cli(*DIRECT, *flags(hosted)).err
    assert contents("run/cells") == before


def test_a_process_killed_while_replacing_a_cell_loses_nothing():
    for name in (".replaced-lost", ".replaced-done", "done", ".tmp-1"):
        Path("cells", name).mkdir(parents=True)
        Path("cells", name, "from").write_text(name)
    recover_folders(Path("cells"))
    assert contents("cells") == {Path("lost/from"): b".replaced-lost", Path("done/from"): b"done"}


@pytest.mark.parametrize("out", [None, "run"])
def test_files_of_one_name_never_replace_each_others_results(out, hosted):
    def run(month, count):
        return cbmbench.run(methods="llm-direct", datasets=tickets_file(month, count), out=out, **hosted).cells[0]

    january = run("jan", 10)
    before = contents(january["path"])
    february = run("feb", 20)
    assert february["path"] == run("feb", 30)["path"] != january["path"] == run("jan", 10)["path"]
    assert contents(january["path"]) == before
    assert (Path(february["path"]).parent == Path(january["path"]).parent) == bool(out)


def test_a_damaged_result_does_not_free_its_folder_for_another_file(hosted):
    def run(month):
        return cbmbench.run(methods="llm-direct", datasets=tickets_file(month, 5), out="run", **hosted).cells[0]["path"]

    Path(january := run("jan"), "result.json").write_text("{")
    assert run("feb") != january == run("jan")


def test_concept_files_of_one_name_never_replace_each_others_results():
    for folder in "ab":
        names = ("billing", "delivery", "account")
        concepts = [cbmbench.Concept(name=name, description=f"{folder} {name}", label=name) for name in names]
        cbmbench.write_library(f"{folder}/concepts.json", concepts)
        entry = {"method": "structcbm", "params": {"library": f"{folder}/concepts.json"} | UNTUNED}
        options = {"datasets": "demo", "shots": 1, "test_size": 3, "concept_sample": 0, "embedder": SMALL_EMBEDDER}
        cbmbench.run(methods=[entry], out="run", **options)
    assert len(cbmbench.load_run("run").cells) == 2


def test_a_table_says_when_its_rows_come_from_different_data(hosted, cli):
    for month, method in (("jan", "llm-direct"), ("feb", "llm-icl")):
        cbmbench.run(methods=method, datasets=tickets_file(month, 10), out="run", **hosted)
    for command in ("table", "leaderboard"):
        printed = cli(command, "run").out
        assert all(part in printed for part in ("different data", "jan/tickets.csv", "feb/tickets.csv", "icl (data "))


def test_intervals_and_tests_count_distinct_texts(server, hosted, cli):
    test = [
        (f"{n} on {word}", label) for n in range(3) for word, label in [("fees", "billing"), ("parcels", "delivery")]
    ]
    for name, copies in (("once", 1), ("often", 25)):
        scored = [(text.upper() if copy % 2 else text, label) for copy in range(copies) for text, label in test]
        options = hosted | {"datasets": write_dataset([("a", "billing"), ("b", "delivery")], scored), "out": name}
        server.answer = lambda prompt: "billing" if "fees" in prompt.lower() else "delivery"
        cbmbench.run(methods="llm-direct", **options)
        server.answer = lambda prompt: "billing"
        cbmbench.run(methods="llm-icl", **options)
    assert cli("leaderboard", "often").out == cli("leaderboard", "once").out


@pytest.mark.parametrize("name", ["structcbm", "c3m", "llm-icl"])
def test_a_model_with_any_file_missing_altered_or_added_is_refused_by_name(name, fitted_run):
    shutil.copytree(next(fitted_run.path.glob(f"cells/{name}-*/model")), "kept")
    for file in [file for file in Path("kept").rglob("*") if file.is_file()]:
        content = file.read_bytes()
        for altered in (None, content[:-1] + b"!" if file.name != "model.json" else content.replace(b"billing", b"b")):
            file.unlink() if altered is None else file.write_bytes(altered)
            with pytest.raises(cbmbench.InputError, match=file.name):
                cbmbench.load_model("kept")
        file.write_bytes(content.replace(b"\n", b"\r\n") if file.suffix == ".json" else content)
    for folder in [Path("kept"), *Path("kept").glob("e*/")]:
        (folder / ".DS_Store").touch()
        assert cbmbench.load_model("kept").classes
    for folder in Path("kept").glob("e*/"):
        (folder / "added_tokens.json").write_text("{}")
        with pytest.raises(cbmbench.InputError, match=r"added_tokens\.json was added"):
            cbmbench.load_model("kept")


def test_cells_keep_equal_weights_once_and_damage_does_not_spread(tiny_bert):
    def weights(test_size, seeds):
        method = {"method": "finetune", "params": {"backbone": tiny_bert, "epochs": 1, "min_steps": 1}}
        cells = cbmbench.run(
            methods=[method], datasets="demo", shots=2, seeds=seeds, test_size=test_size, out="run"
        ).cells
        return [Path(cell["path"], "model/encoder/model.safetensors") for cell in cells]

    first, other_seed = weights(4, [0, 1])
    (same,) = weights(5, [0])
    assert same != first and same.samefile(first) and not other_seed.samefile(first)
    whole = first.read_bytes()
    shutil.rmtree(first.parents[2])
    assert cbmbench.load_model(same.parents[1]).predict(["Where is my parcel?"])
    same.write_bytes(whole[:-4] + b"flaw")
    assert weights(6, [0])[0].read_bytes() == whole


def test_cached_features_depend_on_the_tokenizer(fitted_run, make_context):
    from cbmbench_methods.toolkit.backbones.encoder import Encoder

    shutil.copytree(next(fitted_run.path.glob("cells/c3m-*/model/encoder")), "encoder")
    before = Encoder(Path("encoder"), 16).features(["The parcel"], make_context())
    vocabulary = Path("encoder/tokenizer.json")
    vocabulary.write_text(vocabulary.read_text().replace('"parcel":', '"parcel_":'))
    assert (Encoder(Path("encoder"), 16).features(["The parcel"], make_context()) != before).any()


def test_a_users_model_folder_must_be_whole_and_stay_as_it_was(tiny_bert):
    shutil.copytree(tiny_bert, "mine")
    cbmbench.run(methods="probe", datasets="demo", shots=1, test_size=3, embedder="mine", out="run")
    Path("mine/tokenizer_config.json").write_text("{}")
    with pytest.raises(cbmbench.InputError, match="have changed since"):
        cbmbench.load_model("run").predict(["A text."])
    Path("mine/tokenizer.json").unlink()
    with pytest.raises(cbmbench.InputError, match=r"tokenizer\.json is missing"):
        cbmbench.run(methods="probe", datasets="demo", embedder="mine")


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    "name", ["result.json", "predictions.jsonl", "rows.json", "model/model.json", "model/prompt.json"]
)
def test_a_truncated_file_costs_only_its_cell_and_a_rerun_mends_it(name, share, server, hosted, cli):
    command = [*DIRECT, "-m", "llm-icl", *flags(hosted)]
    cli(*command)
    (file,) = Path("run/cells").glob(f"llm-direct-*/{name}")
    content = file.read_bytes()
    file.write_bytes(content[: int(len(content) * share)])
    for reader in ("table", "leaderboard", "cost", "report"):
        result = cli(reader, "run")
        assert (result.code, result.err.count(file.name)) == (0, int("model" not in name)), result.err
    assert "llm-icl" in cli("table", "run").out
    rerun = cli(*command)
    assert (rerun.code, rerun.err.count(file.name), len(server.requests)) == (0, 1, 12), rerun.err
    assert "1 of 2 cells are up to date" in rerun.err
    assert len(file.read_bytes()) >= len(content) * 0.9


@pytest.mark.parametrize("kept", [0, 12])
@pytest.mark.parametrize("name", ["run/ledger.jsonl", "run/used.jsonl", "run/sources.json", "cache/cache.json"])
def test_a_truncated_working_file_blocks_nothing(name, kept, hosted, cli):
    cli(*DIRECT, *flags(hosted))
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    assert cli("table", "run").code == 0
    rerun = cli(*DIRECT, "-m", "llm-icl", *flags(hosted))
    assert (rerun.code, rerun.err.count(name)) == (0, int(name.startswith("run"))), rerun.err
    assert name not in cli(*DIRECT, *flags(hosted)).err


def test_an_export_cut_between_lines_is_refused(hosted, cli):
    cli(*DIRECT, *flags(hosted))
    cli("cache", "export", "run")
    Path("cut.jsonl").write_text("".join(Path("run/answers.jsonl").read_text().splitlines(keepends=True)[:-2]))
    assert "has 4 of 6 answers" in cli("cache", "import", "cut.jsonl").err
    assert "is no export" in cli("cache", "export", "run", tickets_file("jan", 2)).err


def test_a_damaged_artifact_is_made_again(make_context):
    def fill(folder):
        (folder / "content.txt").write_text("whole")

    for name in ("files/content.txt", "receipt.json"):
        (make_context().artifact("thing", 1, fill).parent / name).write_text("wh")
        assert (make_context().artifact("thing", 1, fill) / "content.txt").read_text() == "whole"


def delete_rows(database):
    with sqlite3.connect(database) as connection:
        connection.execute("DELETE FROM Cache")
    connection.close()


@pytest.mark.parametrize(
    "empty", [lambda file: file.write_bytes(b""), lambda file: shutil.rmtree(file.parent), delete_rows]
)
@pytest.mark.parametrize("mend", ["import", "buy again"])
def test_an_emptied_cache_is_reported_before_anything_is_bought(mend, empty, server, hosted, cli):
    cli(*DIRECT, *flags(hosted))
    cli("cache", "export", "run")
    gc.collect()  # closes the connections that the run's threads had
    empty(Path("cache/answers/cache.db"))
    again = [*DIRECT[:-1], "again", *flags(hosted)]
    for _ in range(2):
        result = cli(*again)
        assert (result.code, len(server.requests)) == (2, 6), result.err
        assert "was emptied" in result.err, result.err
    cli("cache", "import", "run") if mend == "import" else Path("cache/answers.count").unlink()
    assert (cli(*again).code, len(server.requests)) == (0, 6 if mend == "import" else 12)


@pytest.mark.slow
def test_models_on_disk_load_without_asking_the_hub(fitted_run):
    program = f"""
import cbmbench, transformers
from cbmbench.models.checkpoints import find_checkpoint
print(cbmbench.load_model({str(fitted_run.path)!r}, "probe").predict(["The courier lost my parcel."]).labels)
for loader in (transformers.AutoModel, transformers.AutoTokenizer):
    find_checkpoint({SMALL_EMBEDDER!r}).load(loader)
"""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_OFFLINE": "0"}
        result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=120)
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert b"delivery" in result.stdout, result.stderr


def test_a_gzipped_run_opens_and_its_export_grows(hosted, cli):
    cells = cbmbench.run(methods="llm-direct", datasets="demo", test_size=6, out="run", **hosted).cells
    cli("cache", "export", "run")
    for file in [Path("run/answers.jsonl"), *Path("run").glob("cells/*/*.json*")]:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    Path("run/used.jsonl").unlink()
    assert cbmbench.load_run("run").cells == cells
    assert "1 of 1 cells are up to date" in cli(*DIRECT, *flags(hosted)).err
    again = cbmbench.run(methods="llm-direct", datasets="demo", rows_from="run", out="again", **hosted)
    assert again.cells[0]["n_test"] == 6
    assert "6 new answers" in cli("cache", "import", "run", "--cache-dir", "other").out
    assert "Wrote 6 answers" in cli("cache", "export", "run").out
    assert "gzip that" in cli("cache", "export", "run", "more.jsonl.gz").err
    Path("cut.jsonl.gz").write_bytes(Path("run/answers.jsonl.gz").read_bytes()[:-20])
    assert "not a whole gzip file" in cli("cache", "import", "cut.jsonl.gz").err
