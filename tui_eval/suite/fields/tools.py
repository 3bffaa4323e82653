"""Build a case's tools: the definitions that are sent, and the handlers that answer their calls."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from tui_eval.checks.kinds.python_source import compute_python_source_id
from tui_eval.checks.kinds.tool_validation import check_arguments
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, to_json
from tui_eval.suite.fields.python_tool import resolve_parameters
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.problems import InvalidFieldError

_HANDLER_KEYS = ("result", "results", "python", "mcp")
# The keys that decide what runs on the user's machine.
_PROGRAM_KEYS = ("python", "mcp", "env")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class CaseTools(NamedTuple):
    definitions: list[Json]
    # By tool name. Each has `results`, or `python` and `source`, or `mcp`, `env`, `source` and the
    # server's name for the `tool`. An unlisted server has only `mcp` and `env`, under its command.
    handlers: dict[str, Json]


# Takes a server's `mcp` and `env`. Returns its tools, or None to leave the server unlisted.
ToolLister = Callable[[Json], CaseTools | None]


def skip_listing(_server: Json) -> None:
    """The default lister, since loading a suite must not run its programs unasked."""


def build_tools(raw_value: list[Json], schemas: SchemaLoader, list_tools: ToolLister) -> CaseTools:
    tools = CaseTools([], {})
    for index, raw_tool in enumerate(raw_value):
        try:
            definitions, handlers = _build_entry(_unwrap_tool(raw_tool), schemas, list_tools)
            tools.definitions.extend(definitions)
            tools.handlers.update(handlers)
            if tools.handlers:
                _reject_name_collisions(tools)
        except InputError as error:
            raise InvalidFieldError(str(error), "tools", index) from None
    return tools


def format_program(handler: Json) -> str:
    return handler.get("python") or shlex.join(handler["mcp"])


def list_tool_programs(cases: Iterable[Case]) -> list[str]:
    """Return the Python functions and MCP commands that the tools of `cases` run."""
    programs = (
        format_program(handler)
        for case in cases
        for handler in case.tool_handlers.values()
        if "results" not in handler
    )
    return list(dict.fromkeys(programs))


def is_unlisted_server(handler: Json) -> bool:
    return handler.keys() == {"mcp", "env"}


def list_unlisted_servers(cases: Iterable[Case]) -> list[Json]:
    handlers = (handler for case in cases for handler in case.tool_handlers.values())
    return list(
        {to_json(server): server for server in filter(is_unlisted_server, handlers)}.values()
    )


def get_program_fields(raw_tool: Any) -> Json:
    """Return the `python`, `mcp` and `env` of an entry of `tools`."""
    fields = _unwrap_tool(raw_tool) if isinstance(raw_tool, dict) else {}
    return {key: fields[key] for key in _PROGRAM_KEYS if key in fields}


def reject_programs(raw_tool: Json) -> None:
    """Raise InputError if a tool from a row or from another tool's file would run a program."""
    for key in get_program_fields(raw_tool):
        raise InputError(f"a tool with '{key}' must be written in the suite's own 'tools'.")


def _unwrap_tool(raw_tool: Json) -> Json:
    """OpenAI wraps a tool as {"type": "function", "function": {...}}. A handler may be outside."""
    outer_fields = {key: raw_tool[key] for key in (*_HANDLER_KEYS, "env") if key in raw_tool}
    return {**raw_tool.get("function", raw_tool), **outer_fields}


def _build_entry(fields: Json, schemas: SchemaLoader, list_tools: ToolLister) -> CaseTools:
    keys = [key for key in _HANDLER_KEYS if key in fields]
    if len(keys) > 1:
        raise InputError(f"a tool cannot have both '{keys[0]}' and '{keys[1]}'. Keep one.")
    if "mcp" in fields:
        return _build_server_tools(fields, schemas, list_tools)
    if "env" in fields:
        raise InputError("'env' works only with 'mcp'.")
    definition = _build_definition(fields, schemas)
    if target := fields.get("python"):
        source_id = _get_source_id(schemas, target)
        definition = resolve_parameters(definition, target, schemas.directory)
        handler: Json | None = {"python": target, "source": source_id}
    else:
        handler = _build_fixed_handler(fields)
    return CaseTools([definition], {definition["name"]: handler} if handler else {})


@lru_cache(maxsize=64)
def _get_source_id(schemas: SchemaLoader, target: str) -> str:
    """Cached for one load of a suite, which `schemas` belongs to, since many cases share a tool."""
    return compute_python_source_id(schemas.directory, target, allow_async=True)


def _build_server_tools(fields: Json, schemas: SchemaLoader, list_tools: ToolLister) -> CaseTools:
    for key in fields:
        if key not in ("mcp", "env"):
            raise InputError(f"an MCP server brings its own tools, so it cannot have '{key}'.")
    server = {"mcp": fields["mcp"], "env": fields.get("env", [])}
    if not all(map(_VARIABLE_NAME.fullmatch, server["env"])):
        raise InputError("'env' must list only the names of variables, such as [GITHUB_TOKEN].")
    tools = list_tools(server)
    if tools is None:
        return CaseTools([], {format_program(server): server})
    for definition in tools.definitions:
        try:
            _build_definition(definition, schemas)
        except InputError as error:
            raise InputError(f"the server's tool '{definition['name']}': {error}") from None
    return tools


def _reject_name_collisions(tools: CaseTools) -> None:
    for name, count in Counter(tool["name"] for tool in tools.definitions).items():
        if count > 1 and name in tools.handlers:
            raise InputError(f"the case has {count} tools called '{name}'. Rename or remove one.")


def _build_definition(fields: Json, schemas: SchemaLoader) -> Json:
    tool = {key: value for key, value in fields.items() if key not in ("type", *_HANDLER_KEYS)}
    name = tool.get("name")
    if not name or not isinstance(name, str):
        raise InputError("a tool needs a 'name'.")
    parameters = tool.get("parameters", {})
    if not isinstance(parameters, dict):
        raise InputError("a tool's 'parameters' must be a mapping.")
    _, files = schemas.load(parameters)
    if files:
        raise InputError(
            "a tool's parameters are sent to the model, so they cannot refer to a file."
        )
    return tool


def _build_fixed_handler(fields: Json) -> Json | None:
    if "result" in fields:
        return {"results": [{"result": fields["result"]}]}
    if "results" not in fields:
        return None
    entries = fields["results"]
    for number, entry in enumerate(entries, start=1):
        if ("result" in entry) == ("error" in entry):
            raise InputError(f"entry {number} of 'results' needs either 'result' or 'error'.")
        if not entry.get("arguments") and number < len(entries):
            raise InputError(
                f"entry {number} of 'results' has no 'arguments', so it matches every call and the "
                "entries after it are never used. Move it to the end."
            )
        subject = f"entry {number} of 'results'"
        check_arguments(entry.get("arguments", {}), fields.get("parameters", {}), subject=subject)
    return {"results": entries}
