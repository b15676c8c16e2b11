"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="The cache. Default: CBMBENCH_CACHE_DIR, or the user's cache folder."),
]
Format = Annotated[str, Option("--format", metavar="NAME", help="markdown, latex, csv or json.")]
