"""Give a command the flags that the settings declare for it, and the few arguments that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cbmbench.workspace.settings import MODEL, Flag, Settings

# A parameter of this type stands for the settings' flags, and gets those that the user gave.
Given = dict[str, Any]

Format = Annotated[str, Option("--format", metavar="NAME", help="markdown, latex, csv or json.")]
TextOrJson = Annotated[str, Option("--format", metavar="NAME", help="markdown or json.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace what may hold someone's work.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate calls, tokens and dollars; run nothing.")]
Runs = Annotated[list[Path], Argument(metavar="RUN...")]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="What fit wrote, a run folder, a cell's folder or its model folder.")
]
WhichMethod = Annotated[str | None, Option("-m", "--method", metavar="NAME", help="Which method or variant of a run.")]
WhichDataset = Annotated[str | None, Option("-d", "--dataset", metavar="NAME", help="Which data set of a run.")]
WhichSeed = Annotated[int | None, Option("--seed", metavar="N", help="Which seed of a run.")]
WhichShots = Annotated[str | None, Option("--shots", metavar="N|all", help="Which shots of a run.")]
PriceAs = Annotated[str | None, Option(metavar=MODEL, help="Estimate what the same tokens would cost there.")]
PriceOfThat = Annotated[str | None, Option(metavar="IN,OUT", help="That model's dollars a million tokens.")]


def with_settings(command: Callable[..., None], name: str, kind: type[Settings] = Settings) -> Callable[..., None]:
    """The command as typer should see it: with a flag for each setting that names it, in place of `given`."""
    own = list(inspect.signature(command).parameters.values())
    flags = {key: flag for key, flag in kind.flags().items() if name in flag.commands.split()}

    @wraps(command)
    def call(**arguments: Any) -> None:
        values = {key: arguments.pop(key) for key in flags}
        command(given={key: value for key, value in values.items() if value not in (None, False, [])}, **arguments)

    declared = [_parameter(key, flag, kind.model_fields[key].annotation is bool) for key, flag in flags.items()]
    parameters = [part for parameter in own for part in (declared if parameter.name == "given" else [parameter])]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call if flags else command


def _parameter(key: str, flag: Flag, is_switch: bool) -> inspect.Parameter:
    """Values stay text, and the settings read them as they read an experiment file's."""
    option = Option(*flag.names.split() or [f"--{key.replace('_', '-')}"], metavar=flag.metavar, help=flag.help)
    kind: Any = bool if is_switch else list[str] | None if flag.repeats else str | None
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=False if is_switch else None, annotation=Annotated[kind, option]
    )
