"""Install a project into a folder, and run Python with it."""

import os
import subprocess
import sys
from pathlib import Path


def python(*arguments, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


def install(project, target):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    result = python("-m", "pip", "install", *options, project)
    assert result.returncode == 0, result.stderr
    return Path(target).resolve()
