"""Assembles the commands, and turns errors into messages and exit codes."""

import io
import logging
import os
import shutil
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from cbmbench.cli import cache, fit, predict, reproduce, run, tables
from cbmbench.cli.options import with_settings
from cbmbench.cli.terminal import ProgressBar, Terminal, without_controls
from cbmbench.errors import DEBUG_VARIABLE, CbmbenchError, InputError, cause_of, configure_libraries
from cbmbench.formats import TERMINAL_WIDTH
from cbmbench.version import __version__
from cbmbench.workspace.settings import FitSettings, Settings


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left to itself, the parser keeps the last value of an option that is given twice."""
        single = [option for option in self.params if isinstance(option, TyperOption)]
        single = [option for option in single if not option.multiple and not option.is_flag]
        try:
            for option in single:
                option.multiple = True
            given = self.make_parser(ctx).parse_args(list(args))[0]
        finally:
            for option in single:
                option.multiple = False
        for option in single:
            if len(values := dict.fromkeys(given.get(option.name) or ())) > 1:
                # Not the values: one may be a secret typed in the wrong place.
                raise InputError(f"{option.opts[-1]} takes one value, but was given {len(values)}. Keep one of them.")
        return super().parse_args(ctx, args)


def _group(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, and those may hold a key
    )


app = _group("Compare concept bottleneck text classifiers with each other and with black boxes.")
_command: Callable[..., None]
for _command in (
    *(run.demo, fit.example, fit.fit, tables.list_names, run.run, reproduce.reproduce, run.judges),
    *(tables.table, tables.leaderboard, tables.cost, tables.check, tables.plot, tables.report, cache.pack),
    *(predict.predict, predict.explain, predict.concepts, predict.export),
):
    _name = _command.__name__.removesuffix("_names")
    app.command(_name, cls=_Command)(with_settings(_command, _name, FitSettings if _name == "fit" else Settings))

cache_commands = _group("Look into the cache, and carry LLM answers between machines.")
for _command in (cache.cache_stats, cache.cache_export, cache.cache_import):
    cache_commands.command(_command.__name__.removeprefix("cache_"), cls=_Command)(with_settings(_command, "cache"))
app.add_typer(cache_commands, name="cache")
data_commands = _group("Carry data sets to a machine that cannot reach the hub.")
data_commands.command("export", cls=_Command)(cache.data_export)
app.add_typer(data_commands, name="data")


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
        return ("Warning: " if record.levelno == logging.WARNING else "") + without_controls(super().format(record))


class _OnceEach(logging.Filter):
    """A damaged file may be met by several readers."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        is_new = record.getMessage() not in self._shown
        self._shown.add(record.getMessage())
        return is_new


def main() -> None:
    configure_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it would hold only Western letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        if sys.stdout.isatty():
            sys.stdout = Terminal(sys.stdout.buffer, "utf-8", "backslashreplace", line_buffering=True)
            TERMINAL_WIDTH.set(shutil.get_terminal_size().columns)
    handler = (ProgressBar if sys.stderr.isatty() else logging.StreamHandler)(sys.stderr)
    handler.setFormatter(_Formatter())
    log = logging.getLogger("cbmbench")
    handler.addFilter(_OnceEach())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG if sys.stderr.isatty() else logging.INFO)
    try:
        app(prog_name="cbmbench")
    except (CbmbenchError, OSError, MemoryError) as error:
        if DEBUG_VARIABLE in os.environ:
            raise
        if isinstance(error, OSError):
            log.error(
                "Error: %s: %s. Check the path and the disk.", error.filename or "Cannot write", error.strerror or error
            )
        else:
            log.error("Error: %s", cause_of(error))
        sys.exit(error.exit_code if isinstance(error, CbmbenchError) else 2)
    finally:
        if isinstance(handler, ProgressBar):
            handler.flush_bar()
