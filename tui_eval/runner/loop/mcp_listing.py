"""Get the tools of a suite's MCP servers, from the servers or from a stored run."""

import asyncio
import shlex
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import to_valid_tool_name
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, map_strings, to_json
from tui_eval.process.environment import load_variables
from tui_eval.providers.applications.command import assign_scripts_id, check_can_start
from tui_eval.providers.applications.error_text import describe_error
from tui_eval.providers.keys import ApiKey, get_known_keys
from tui_eval.runner.loop.tools import read_server_variables
from tui_eval.suite.fields.tools import CaseTools, ToolLister

_SDK_MAJOR_VERSION = "2"


def create_live_lister(suite_path: Path) -> ToolLister:
    """Return a lister that runs each server. Use it only for a suite that the user has named."""
    return _create_lister(suite_path, lambda server: _list_live_tools(server, suite_path))


def create_stored_lister(suite_path: Path, iter_cases: Callable[[], Iterable[Case]]) -> ToolLister:
    """Return a lister that runs nothing. It finds only a server that is unchanged in the cases."""

    def find_tools(server: Json) -> CaseTools | None:
        for case in iter_cases():
            handlers = {
                name: handler
                for name, handler in case.tool_handlers.items()
                if handler == server | {"tool": handler.get("tool")}
            }
            if handlers:
                return CaseTools(
                    [tool for tool in case.tools if tool["name"] in handlers], handlers
                )
        return None

    return _create_lister(suite_path, find_tools)


def _create_lister(suite_path: Path, list_tools: ToolLister) -> ToolLister:
    """Wrap `list_tools` to add the hash of a server's files, and to call it once per server."""
    results: dict[str, CaseTools | InputError | None] = {}

    def list_tools_once(server: Json) -> CaseTools | None:
        key = to_json(server)
        if key not in results:
            source_id = assign_scripts_id(_to_model(server), suite_path.resolve().parent).scripts_id
            try:
                results[key] = list_tools(server | {"source": source_id})
            except InputError as error:
                results[key] = error
        result = results[key]
        if isinstance(result, InputError):
            raise InputError(str(result))
        return result

    return list_tools_once


def _to_model(server: Json) -> Model:
    return Model(name=f"the MCP server '{shlex.join(server['mcp'])}'", command=server["mcp"])


def check_server_can_start(server: Json, directory: Path) -> None:
    """Raise InputError for a missing SDK, program or variable."""
    try:
        version = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        version = ""
    if version.partition(".")[0] != _SDK_MAJOR_VERSION:
        raise InputError(
            f"'mcp' tools need version {_SDK_MAJOR_VERSION} of the package mcp. Install tui-eval "
            "with its extra, tui-eval[mcp], or in a clone run: uv sync --extra mcp"
        )
    check_can_start(_to_model(server), directory)
    read_server_variables(server)


def _list_live_tools(server: Json, suite_path: Path) -> CaseTools:
    directory = suite_path.resolve().parent
    check_server_can_start(server, directory)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        listed_tools = asyncio.run(_fetch_tools(server, directory))
    else:
        # The Python API was called from a notebook.
        with ThreadPoolExecutor() as pool:
            listed_tools = pool.submit(asyncio.run, _fetch_tools(server, directory)).result()
    if not listed_tools:
        raise InputError(f"{_to_model(server).name} has no tools.")
    tools = CaseTools([], {})
    # A server's order may vary between its starts, which would change the requests.
    for tool in sorted(listed_tools, key=lambda tool: tool["name"]):
        name = to_valid_tool_name(tool["name"])
        tools.definitions.append(tool | {"name": name})
        tools.handlers[name] = server | {"tool": tool["name"]}
    return tools


async def _fetch_tools(server: Json, directory: Path) -> list[Json]:
    from tui_eval.process.mcp_server import McpServer, McpServerError

    variables = read_server_variables(server)
    keys = get_known_keys([], load_variables()).with_secrets_of(ApiKey(variables=variables))
    process = McpServer(server["mcp"], directory=directory, variables=variables)
    try:
        tools = await process.list_tools()
    except McpServerError as error:
        message = describe_error(error, keys)
        command = shlex.join(server["mcp"])
        raise InputError(f"cannot list the tools of '{command}': {message}") from None
    finally:
        await process.close()
    return [map_strings(tool, keys.redact) for tool in tools]
