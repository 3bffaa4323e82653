"""Run the ask command in the app or headless."""

import os
import tempfile

from tui_eval.cli.common import exits
from tui_eval.cli.common.progress import print_destinations, run_with_progress
from tui_eval.cli.common.streams import print_message, write_stdout
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run
from tui_eval.domain.text import (
    escape_control_characters,
    format_count,
    format_one_line,
    join_truncated,
)
from tui_eval.process.signals import SignalInterrupt
from tui_eval.services.ask import TargetModels, delete_if_empty, start_ask, start_empty_ask
from tui_eval.storage import replies
from tui_eval.storage.database import Store
from tui_eval.suite.ask import parse_ask_input
from tui_eval.tui.panes.annotations import format_time_and_cost
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.ask import prepare_ask


def ask_in_app(store: Store, text: str, *, target_models: TargetModels, grader: str) -> int:
    """Open the app and return the exit code.

    An invalid `text` opens in the editor, with the error.
    """
    from tui_eval.tui.launch import open_ask_app

    ask = None
    error_message = ""
    try:
        if text:
            ask = prepare_ask(
                store, parse_ask_input(text), target_models=target_models, grader=grader
            )
    except InputError as error:
        error_message = str(error)
    first_run = ask.run if ask else start_empty_ask(store, target_models)
    state = AppState(store, run=first_run, grader=grader)
    session = state.ask_session
    session.cli_target_models = target_models
    session.cli_run_ids.add(first_run.id)
    session.draft = text
    try:
        interrupted = open_ask_app(state, ask=ask)
    finally:
        delete_if_empty(store, first_run)
    if error_message and session.last_ask is None:
        print_message(f"Error: {error_message} {_save_rejected_text(session.draft)}")
        return exits.INPUT_ERROR
    code = _print_status(store, session.last_ask.run) if session.last_ask else exits.SUCCESS
    if session.last_ask and session.last_ask.calls.failure:
        raise session.last_ask.calls.failure
    return exits.INTERRUPTED if interrupted else code


def ask_headless(
    store: Store,
    text: str,
    *,
    target_models: TargetModels,
    grader: str,
    is_piped: bool,
) -> int:
    try:
        ask_input = parse_ask_input(text)
        execution = start_ask(store, ask_input, target_models=target_models, grader=grader)
    except InputError as error:
        if is_piped and text.strip():
            raise InputError(f"{error} {_save_rejected_text(text)}") from None
        raise
    run = execution.run
    print_destinations(run.models)
    if ask_input.unused_keys:
        print_message(
            f"Warning: not taken from the log: {join_truncated(list(ask_input.unused_keys))}."
        )
    if ask_input.logged_reply:
        print_message(f"The logged reply, which is not sent:\n{ask_input.logged_reply}\n")

    early_exit_code = exits.SUCCESS
    try:
        run_with_progress(execution)
    except (KeyboardInterrupt, SignalInterrupt) as interrupt:
        early_exit_code = exits.get_interrupt_code(interrupt)
    by_model = {reply.model: reply for reply in replies.iter_replies(store, run.id)}
    write_stdout(_format_reply(name, by_model.get(name)) for name in run.model_names)
    code = _print_status(store, run)
    return early_exit_code or code


def _save_rejected_text(text: str) -> str:
    descriptor, name = tempfile.mkstemp(prefix="tui-eval-ask-", suffix=".txt")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return f"The text is saved in {name}"


def _format_reply(model: str, reply: Reply | None) -> str:
    title_parts = [format_one_line(model)]
    text = ""
    if reply is None:
        title_parts.append("no reply")
    elif reply.completion.error is not None:
        title_parts.append("the call failed")
        text = reply.transcript.report_text
    else:
        title_parts.append(format_time_and_cost(reply))
        if reply.completion.truncated:
            title_parts.append("truncated at the token cap")
        text = reply.transcript.display_text
    title = " · ".join(filter(None, title_parts))
    return f"## {title}\n\n{escape_control_characters(text)}\n\n"


def _print_status(store: Store, run: Run) -> int:
    """Print the number of saved replies, and return the exit code."""
    answered_count, _ = replies.count_answered(store, run.id)
    planned_count = len(run.models)
    print_message(
        f"Run {run.id}: {answered_count} of {format_count(planned_count, 'reply', 'replies')} "
        f"saved in {store.path}."
    )
    return exits.SUCCESS if answered_count == planned_count else exits.INCOMPLETE
