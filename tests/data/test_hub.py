"""The data sets that the hub keeps in unusual ways, from a stand-in for it on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import datasets
import pytest

from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset

SCRIPT = b"raise SystemExit('a loading script')"
KINDS = ["ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"]


def parquet(**columns):
    stream, table = io.BytesIO(), datasets.Dataset.from_dict(columns)
    if "coarse_label" in columns:
        table = table.cast_column("coarse_label", datasets.ClassLabel(names=KINDS))
    table.to_parquet(stream)
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def repositories():
    """The files of each repository and revision."""
    questions = parquet(text=["Who?", "Where?"], coarse_label=[3, 4])
    sentences = "Sales in Jyväskylä rose .@positive\r\nWrite to ir@example.org .@neutral\r\n".encode("latin-1")
    archive = {f"FinancialPhraseBank-v1.0/Sentences_{share}Agree.txt": sentences * (share == 75) for share in (50, 75)}
    requests = parquet(text=["drop my meeting", "will it rain"], label=["calendar remove", "weather query"])
    return {
        ("CogComp/trec", "main"): {"trec.py": SCRIPT},
        ("CogComp/trec", "refs/convert/parquet"): {f"default/{s}/0000.parquet": questions for s in ("train", "test")},
        ("takala/financial_phrasebank", "main"): {
            "financial_phrasebank.py": SCRIPT,
            "data/FinancialPhraseBank-v1.0.zip": zipped(archive),
        },
        ("FastFit/hwu_64", "main"): {f"data/{split}-00000-of-00001.parquet": requests for split in ("train", "test")},
    }


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        for (name, branch), files in self.server.repositories.items():
            commit = hashlib.sha1(f"{name} {branch}".encode()).hexdigest()
            entries = [{"type": "file", "path": file, "size": len(files[file]), "oid": commit} for file in files]
            folders = {str(folder) for file in files for folder in Path(file).parents[:-1]}
            entries += [{"type": "directory", "path": folder, "oid": commit} for folder in folders]
            info = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            routes = {f"/api/datasets/{name}": info} if branch == "main" else {}
            for revision in (branch, commit):
                routes[f"/api/datasets/{name}/revision/{revision}"] = info
                routes[f"/api/datasets/{name}/paths-info/{revision}"] = []
                for folder in ("", *(f"/{folder}" for folder in folders)):
                    within = [entry for entry in entries if f"/{entry['path']}".startswith(f"{folder}/")]
                    routes[f"/api/datasets/{name}/tree/{revision}{folder}"] = within
                routes |= {f"/datasets/{name}/resolve/{revision}/{file}": files[file] for file in files}
            if path in routes:
                body = routes[path] if isinstance(routes[path], bytes) else json.dumps(routes[path]).encode()
                return self.send(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()})
        return self.send(404, b"{}", {"X-Error-Code": "EntryNotFound"})

    do_GET = do_HEAD = do_POST = answer

    def send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def export(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.repositories = repositories()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-m", "cbmbench", "data", "export"]
        yield lambda *names: subprocess.run([*command, *names, "rows"], env=environment, capture_output=True, text=True)
        hub.shutdown()


def test_each_loads_as_the_hub_keeps_it(export):
    done = export("trec", "financial_phrasebank", "intents")
    assert done.returncode == 0, done.stderr
    rows = {
        folder.name: [tuple(json.loads(line).values()) for line in (folder / "train.jsonl").read_text().splitlines()]
        for folder in Path("rows").iterdir()
    }
    assert rows == {
        "trec": [("Who?", "HUM"), ("Where?", "LOC")],
        "financial_phrasebank": [("Sales in Jyväskylä rose .", "positive"), ("Write to ir@example.org .", "neutral")],
        "hwu64": [("drop my meeting", "calendar_remove"), ("will it rain", "weather_query")],
    }


def test_the_scenarios_come_from_the_hubs_intents(export):
    assert export("hwu-scenarios").returncode == 0
    dataset = load_dataset(find_config("hwu-scenarios"), Path("rows"), to_test=False)
    assert [row.label for row in dataset.train] == ["calendar", "weather"]


def test_a_data_set_with_only_a_script_is_refused_with_the_cause(export):
    Path("scripted.yaml").write_text("{description: Questions., hub: CogComp/trec}")
    done = export("scripted.yaml")
    assert done.returncode == 2 and "scripts are no longer supported" in done.stderr
