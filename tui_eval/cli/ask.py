"""The ask command."""

import sys
from pathlib import Path
from typing import Any

import click

from tui_eval.cli.common.options import (
    PATH,
    db_option,
    grader_option,
    model_options,
    parse_options,
)
from tui_eval.cli.common.streams import (
    has_terminal,
    print_warnings,
    prompt_yes_or_no,
    read_stdin,
)
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates
from tui_eval.process.terminal import can_prompt


@click.command()
@click.argument("text", required=False)
@model_options
@click.option(
    "--suite",
    type=PATH,
    metavar="FILE",
    help="Ask this suite's models, with its defaults.",
)
@click.option(
    "--headless",
    is_flag=True,
    help="Do not open the app. The replies go to stdout.",
)
@grader_option
@db_option
def ask(
    *,
    text: str | None,
    suite: Path | None,
    headless: bool,
    grader: str,
    db: Path,
    **flags: Any,
) -> None:
    """Ask several models one prompt, and see the replies side by side.

    TEXT is a prompt, or a logged conversation as JSON. Give - to read it from stdin, or leave it
    out to type it in the app.
    """
    from tui_eval.cli.common.ask_sessions import ask_headless, ask_in_app
    from tui_eval.services.ask import confirm_target_models, resolve_target_models
    from tui_eval.storage.database import open_store

    # Validate everything possible before reading stdin, which can be read only once.
    target_models = resolve_target_models(suite, parse_options(flags))
    print_warnings(target_models.warnings)
    if text is None and (headless or not has_terminal()):
        raise InputError("give the TEXT to ask, or - to read it from stdin.")
    with open_store(db, create=True) as store:
        is_piped = text == "-"
        if is_piped:
            # Normalize CRLF line endings, as for a file or a paste.
            text = read_stdin().replace("\r\n", "\n").rstrip("\r\n")
        text = fix_surrogates(text or "")
        confirm = prompt_yes_or_no if can_prompt() else None
        target_models = confirm_target_models(target_models, db=db, confirm=confirm)
        if has_terminal() and not headless:
            code = ask_in_app(store, text, target_models=target_models, grader=grader)
        else:
            code = ask_headless(
                store, text, target_models=target_models, grader=grader, is_piped=is_piped
            )
    sys.exit(code)
