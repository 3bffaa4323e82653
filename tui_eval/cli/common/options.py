"""The options and arguments that several commands share."""

import getpass
import math
import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tui_eval.domain.text import fix_surrogates
from tui_eval.services.options import (
    API_NAMES,
    DB_VARIABLE,
    DEFAULT_DB,
    MAX_CONCURRENCY,
    MAX_REPEATS,
    build_options,
)

if TYPE_CHECKING:
    from tui_eval.domain.suite import RunOptions

Command = TypeVar("Command", bound=Callable[..., Any])

# Click does not validate the path, because the code that opens it has a more specific error.
PATH = click.Path(path_type=Path, readable=False)


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # The UID of a container often has no passwd entry.
        return "user"


def _resolve_grader_name(ctx: click.Context, param: click.Parameter, name: str | None) -> str:
    given = (name or "").strip()
    return fix_surrogates(given or get_login_name())


def _validate_positive(
    ctx: click.Context, param: click.Parameter, value: float | None, *, expected: str
) -> float | None:
    if value is not None and not (math.isfinite(value) and value > 0):
        raise click.BadParameter(f"it must be {expected}.")
    return value


def _combine_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add_options(command: Command) -> Command:
        # Decorators are applied bottom-up.
        for add_option in reversed(options):
            command = add_option(command)
        return command

    return add_options


db_option = click.option(
    "--db",
    type=PATH,
    default=DEFAULT_DB,
    envvar=DB_VARIABLE,
    help="The database. Default: TUI_EVAL_DB, or ./tui-eval.db.",
)
run_argument = click.argument(
    "run_id",
    metavar="[RUN]",
    type=int,
    required=False,
)
grader_option = click.option(
    "--grader",
    metavar="NAME",
    callback=_resolve_grader_name,
    help="The grader's name. Default: your login name.",
)
budget_option = click.option(
    "--budget",
    type=float,
    callback=partial(_validate_positive, expected="a number of dollars above 0, such as 2.50"),
    metavar="USD",
    help="Stop making calls once this command has spent that much.",
)
endpoint_options = _combine_options(
    click.option(
        "--base-url",
        metavar="URL",
        default="",
        help="The base URL of models that have no preset.",
    ),
    click.option(
        "--api",
        type=click.Choice(API_NAMES),
        help="The API of models that have no 'api' in the suite.",
    ),
    click.option(
        "--concurrency",
        type=click.IntRange(1, MAX_CONCURRENCY),
        metavar="N",
        help="The maximum number of concurrent calls per model.",
    ),
    click.option(
        "--timeout",
        type=float,
        callback=partial(_validate_positive, expected="a number of seconds above 0"),
        metavar="S",
        help="The timeout of a call, in seconds. Default: 300.",
    ),
    click.option(
        "--param",
        "params",
        multiple=True,
        metavar="KEY=VALUE",
        help="A default request parameter, such as temperature=0.",
    ),
)
_column_options = _combine_options(
    click.option(
        "-m",
        "--model",
        "models",
        multiple=True,
        metavar="MODEL",
        help="Use this model, whether or not the suite lists it.",
    ),
    click.option(
        "--variant",
        "variants",
        multiple=True,
        metavar="NAME",
        help="Only this variant of the prompt.",
    ),
)
_system_option = click.option("--system", metavar="TEXT", help="The default system prompt.")
model_options = _combine_options(_column_options, _system_option, endpoint_options)
suite_options = _combine_options(
    click.argument("path", metavar="SUITE", type=PATH),
    _column_options,
    click.option(
        "--repeats",
        type=click.IntRange(1, MAX_REPEATS),
        metavar="N",
        help="Calls per case and model.",
    ),
    click.option(
        "--case",
        "cases",
        multiple=True,
        metavar="ID",
        help="Only this case or group.",
    ),
    _system_option,
    click.option(
        "--repair",
        is_flag=True,
        help="If a reply's JSON is invalid, send the model one repair request.",
    ),
    endpoint_options,
)


def parse_options(flags: dict[str, Any]) -> "RunOptions":
    """Convert the values of the shared flags, as click passes them, to `RunOptions`."""
    from tui_eval.suite.fields.params import parse_params

    params = parse_params([fix_surrogates(pair) for pair in flags["params"]])
    return build_options(**flags | {"params": params})


def format_suggested_command(name: str, *, run_id: int, db: Path) -> str:
    """Return the command line that runs `name` on `run_id`, with --db if it is needed."""
    command = f"tui-eval {name} {run_id}"
    if str(db) == os.environ.get(DB_VARIABLE, DEFAULT_DB):
        return command
    return f"{command} --db {shlex.quote(str(db))}"
