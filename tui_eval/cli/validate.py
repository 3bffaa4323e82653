"""The commands that need no database: validate and schema."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tui_eval.cli.common.options import parse_options, suite_options
from tui_eval.cli.common.status import StatusLine
from tui_eval.cli.common.streams import print_warnings, write_stdout
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import format_count, format_one_line, join_truncated
from tui_eval.process.environment import load_variables

if TYPE_CHECKING:
    from tui_eval.domain.suite import Suite

_MAX_LISTED_ATTACHMENTS = 20


@click.command()
@suite_options
def validate(path: Path, **flags: Any) -> None:
    """Report a suite's problems, or the calls that a run would make."""
    from tui_eval.cli.common.preview import iter_preview_lines
    from tui_eval.reports.spending import format_estimate_lines
    from tui_eval.runner.costs.estimate import estimate_suite
    from tui_eval.runner.routed_suite import route_suite
    from tui_eval.runner.sent_settings import reject_unsent_flags
    from tui_eval.suite.loader import load_suite

    options = parse_options(flags)
    with StatusLine("Reading the suite"):
        loaded = load_suite(path, options)
        # The models or their URLs may be given later, as flags of `run`.
        suite, warnings = route_suite(loaded, options, must_route=False)
    reject_unsent_flags(suite, options)
    warnings += _find_missing_keys_and_programs(suite)
    lines = _describe_calls(suite, path) + format_estimate_lines(estimate_suite(suite))
    lines += _describe_edits(path)
    if names := [str(attachment_path) for attachment_path in loaded.attachment_paths]:
        lines.append(f"Attachments: {join_truncated(names, _MAX_LISTED_ATTACHMENTS)}.")
    lines += _describe_access(suite, [*loaded.files, *loaded.schema_paths])
    write_stdout(format_one_line(line) + "\n" for line in lines)
    write_stdout(line + "\n" for line in iter_preview_lines(suite))
    print_warnings(warnings)


@click.command()
def schema() -> None:
    """Print the JSON Schema of the suite format, for editors."""
    from tui_eval.suite.shape import read_suite_schema_text

    write_stdout([read_suite_schema_text()])


def _describe_calls(suite: "Suite", path: Path) -> list[str]:
    from tui_eval.runner.embeddings.model import describe_embeddings
    from tui_eval.runner.routed_suite import describe_later_calls, describe_size
    from tui_eval.suite.fields.tools import list_unlisted_servers

    repeats = suite.settings.repeats
    if suite.models:
        lines = [f"{path} is valid: {describe_size(suite)}."]
    else:
        calls = format_count(len(suite.cases) * max(1, len(suite.variants)) * repeats, "call")
        lines = [f"{path} is valid: {calls} for each model that you add with -m."]
    for model in suite.models:
        host = model.destination or "no address yet: give --base-url, or set LLM_BASE_URL"
        lines.append(f"  {model.name} -> {host}")
    lines += describe_embeddings(suite) + describe_later_calls(suite)
    if list_unlisted_servers(suite.cases):
        lines.append("No MCP server was started: a run lists its tools, and validates their names.")
    repairable = [case for case in suite.cases if case.repair and case.expects_json]
    if repairable:
        repairs = format_count(len(repairable) * repeats, "repair request")
        lines.append(f"Each model may get up to {repairs} as well.")
    return lines


def _describe_access(suite: "Suite", paths: list[Path]) -> list[str]:
    """List the variables, outside files and programs that a run uses, each with its host."""
    from tui_eval.providers.keys import is_withheld
    from tui_eval.runner.checking import list_python_checks
    from tui_eval.suite.fields.tools import (
        format_program,
        list_tool_programs,
        list_unlisted_servers,
    )

    environment = load_variables()
    lines = []
    for model in suite.all_models:
        for name in model.key_variables:
            if model.host and not is_withheld(name, model, environment):
                lines.append(f"  variable {name} -> {model.host}")
    hosts = dict.fromkeys(model.host or model.destination for model in suite.all_models)
    destinations = ", ".join(filter(None, hosts)) or "each model's host"
    directory = Path(suite.path).parent
    for path in map(Path.resolve, paths):
        if not path.is_relative_to(directory):
            lines.append(f"  outside file {path} -> {destinations}")
    programs = [model.program for model in suite.models if model.program]
    programs += list_python_checks(suite.cases) + list_tool_programs(suite.cases)
    for server in list_unlisted_servers(suite.cases):
        lines += [f"  variable {name} -> {format_program(server)}" for name in server["env"]]
    lines += [f"  program {program} -> this machine" for program in dict.fromkeys(programs)]
    return ["A run uses:", *dict.fromkeys(lines)] if lines else []


def _describe_edits(path: Path) -> list[str]:
    from tui_eval.suite.edits.file import get_edits_path
    from tui_eval.suite.edits.recording import describe_edits, list_edits

    edits = list_edits(path)
    if not edits:
        return []
    return [f"{get_edits_path(path)} is part of the suite: {describe_edits(edits)}."]


def _find_missing_keys_and_programs(suite: "Suite") -> list[str]:
    from tui_eval.providers.applications.command import check_can_start
    from tui_eval.providers.keys import get_key
    from tui_eval.runner.loop.mcp_listing import check_server_can_start
    from tui_eval.suite.fields.tools import list_unlisted_servers

    error_messages = []
    for model in suite.all_models:
        try:
            get_key(model, load_variables())
            if model.command:
                check_can_start(model, Path(suite.path).parent)
        except InputError as error:
            error_messages.append(str(error))
    for server in list_unlisted_servers(suite.cases):
        try:
            check_server_can_start(server, Path(suite.path).parent)
        except InputError as error:
            error_messages.append(str(error))
    return list(dict.fromkeys(error_messages))
