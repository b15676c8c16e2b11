"""Assembles the commands, and turns errors into messages and exit codes."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from cbmbench.cli import exchange, inspect, reproduce, run, use
from cbmbench.errors import DEBUG_VARIABLE, CbmbenchError, quieten_libraries
from cbmbench.version import __version__


def _group(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, and those may hold a key
    )


app = _group("Compare concept bottleneck text classifiers with each other and with black boxes.")
app.command("demo")(run.demo)
app.command("list")(inspect.list_names)
app.command("run")(run.run)
app.command("reproduce")(reproduce.reproduce)
app.command("table")(inspect.table)
app.command("leaderboard")(inspect.leaderboard)
app.command("cost")(inspect.cost)
app.command("check")(inspect.check)
app.command("report")(inspect.report)
app.command("predict")(use.predict)
app.command("explain")(use.explain)

cache = _group("Look into the cache, and carry LLM answers between machines.")
cache.command("stats")(exchange.cache_stats)
cache.command("export")(exchange.cache_export)
cache.command("import")(exchange.cache_import)
app.add_typer(cache, name="cache")

data = _group("Carry data sets to a machine that cannot reach the hub.")
data.command("export")(exchange.data_export)
app.add_typer(data, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno == logging.WARNING else "") + super().format(record)


def main() -> None:
    quieten_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it would hold only Western letters
        sys.stdout.reconfigure(encoding="utf-8")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    log = logging.getLogger("cbmbench")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="cbmbench")
    except (CbmbenchError, OSError) as error:
        if DEBUG_VARIABLE in os.environ:
            raise
        if isinstance(error, OSError):
            log.error(
                "Error: %s: %s. Check the path and the disk.",
                error.filename or "Cannot write",
                error.strerror or error,
            )
            sys.exit(2)
        log.error("Error: %s", error)
        sys.exit(error.exit_code)
