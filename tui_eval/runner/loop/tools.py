"""Answer a model's tool calls with the handlers of its case."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tui_eval.checks.kinds.tools import describe_mismatch, parse_call
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import ToolCall
from tui_eval.domain.suite import Suite
from tui_eval.domain.text import Json, fix_surrogates, map_strings, to_json, to_string
from tui_eval.domain.transcript import Step, StepKind
from tui_eval.process.environment import load_variables
from tui_eval.process.function_worker import FunctionError, FunctionRaisedError, FunctionWorker
from tui_eval.providers.applications.error_text import describe_error
from tui_eval.providers.keys import ApiKey, get_known_keys

if TYPE_CHECKING:
    from tui_eval.process.mcp_server import McpServer

MAX_RESULT_CHARACTERS = 1_000_000
# The `error_cause` of a reply that the user's function or server lost.
_FAILURE_CAUSE = "tool_failed"
# A function reports an error to the model by raising a class of this name, or a subclass.
_TOOL_ERROR_CLASS_NAME = "ToolError"

# A call's text, and whether that is an error message for the model.
_ToolResult = tuple[str, bool]


def _build_step(text: str, *, is_error: bool, latency_s: float | None = None) -> Step:
    """Only the Messages API has an error flag, so the text of an error says it too."""
    completion = Completion(output=f"Error: {text}" if is_error else text, latency_s=latency_s)
    return Step(completion, StepKind.TOOL, passed=False if is_error else None)


def read_server_variables(server: Json) -> dict[str, str]:
    """Return the variables that an MCP server's `env` names, from the environment or `.env`."""
    environment = load_variables()
    for name in server["env"]:
        if not environment.get(name):
            raise InputError(f"'env' names {name}, which is not set. Put it in .env, or export it.")
    return {name: environment[name] for name in server["env"]}


class ToolExecutor:
    """Runs the tools of all the cases of one run. Always await `close`."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        # By file, and by command and variables.
        self._workers: dict[Path, FunctionWorker] = {}
        self._servers: dict[str, list[McpServer]] = {}
        self._import_failures: dict[FunctionWorker, Completion] = {}

    @property
    def _directory(self) -> Path:
        assert self._suite.path, "a stored suite must not run a tool's program"
        return Path(self._suite.path).parent

    @cached_property
    def _keys(self) -> ApiKey:
        environment = load_variables()
        secrets = {
            environment.get(name, "")
            for case in self._suite.cases
            for handler in case.tool_handlers.values()
            for name in handler.get("env", ())
        }
        known_keys = get_known_keys(self._suite.redacted_variables, environment)
        return known_keys.with_secrets_of(ApiKey(extra_secrets=secrets))

    async def import_functions(self, case: Case, *, timeout_seconds: float | None) -> Step | None:
        """Import the Python tools of `case`. If that fails, return a step that loses the reply."""
        for name, handler in case.tool_handlers.items():
            if "python" not in handler:
                continue
            worker = self._get_worker(handler)
            try:
                if worker not in self._import_failures:
                    await worker.start(timeout_seconds=timeout_seconds)
            except FunctionError as error:
                self._import_failures[worker] = self._build_failure(name, error)
            if worker in self._import_failures:
                return Step(self._import_failures[worker])
        return None

    async def call_tool(self, case: Case, call: ToolCall, *, timeout_seconds: float | None) -> Step:
        parsed_call = parse_call(call, case.tools)
        if parsed_call.error:
            return _build_step(parsed_call.error, is_error=True)
        handler: Json = case.tool_handlers[call.name]
        if "results" not in handler:
            return await self._call_program(handler, call, timeout_seconds)
        for entry in handler["results"]:
            if not describe_mismatch(entry | {"name": call.name}, parsed_call):
                if "error" in entry:
                    return _build_step(entry["error"], is_error=True)
                return _build_step(to_string(entry["result"]), is_error=False)
        return _build_step(f"{call.name} has no result for these arguments", is_error=True)

    async def close(self) -> None:
        await asyncio.gather(
            *(worker.close() for worker in self._workers.values()),
            *(server.close() for servers in self._servers.values() for server in servers),
        )

    async def _call_program(
        self, handler: Json, call: ToolCall, timeout_seconds: float | None
    ) -> Step:
        try:
            # Unlike `parse_call`, this returns floats, which a program expects.
            arguments = map_strings(json.loads(call.arguments or "{}"), fix_surrogates)
        except (ValueError, RecursionError) as error:
            return _build_step(f"the arguments of {call.name} are invalid: {error}", is_error=True)
        try:
            send = await self._start_program(handler, timeout_seconds)
            started_at = time.monotonic()
            text, is_error = await send(arguments, timeout_seconds=timeout_seconds)
        except FunctionError as error:
            return Step(self._build_failure(call.name, error), StepKind.TOOL)
        latency_s = time.monotonic() - started_at
        if len(text) > MAX_RESULT_CHARACTERS:
            message = f"its result is over the limit of {MAX_RESULT_CHARACTERS:,} characters"
            return Step(self._build_failure(call.name, FunctionError(message)), StepKind.TOOL)
        text = self._keys.redact(fix_surrogates(text))
        return _build_step(text, is_error=is_error, latency_s=latency_s)

    async def _start_program(
        self, handler: Json, timeout_seconds: float | None
    ) -> Callable[..., Awaitable[_ToolResult]]:
        """Wait for the handler's process, and return a function that calls its tool."""
        if "python" in handler:
            worker = self._get_worker(handler)
            await worker.start(timeout_seconds=timeout_seconds)
            return partial(_call_function, worker, handler["python"].rpartition(":")[2])
        server = self._get_server(handler)
        await server.wait_until_ready()
        return partial(server.call_tool, handler["tool"])

    def _get_worker(self, handler: Json) -> FunctionWorker:
        file = self._directory / handler["python"].rpartition(":")[0]
        if file not in self._workers:
            self._workers[file] = FunctionWorker(file, directory=self._directory)
        return self._workers[file]

    def _get_server(self, handler: Json) -> "McpServer":
        from tui_eval.process.mcp_server import McpServer

        servers = self._servers.setdefault(to_json([handler["mcp"], handler["env"]]), [])
        if not servers or servers[-1].has_ended:
            variables = read_server_variables(handler)
            servers.append(
                McpServer(handler["mcp"], directory=self._directory, variables=variables)
            )
        return servers[-1]

    def _build_failure(self, tool_name: str, error: FunctionError) -> Completion:
        message = f"the tool {tool_name} failed: {describe_error(error, self._keys)}"
        return Completion(error=message, error_cause=_FAILURE_CAUSE)


async def _call_function(
    worker: FunctionWorker, name: str, arguments: Json, *, timeout_seconds: float | None
) -> _ToolResult:
    try:
        result = await worker.call(name, kwargs=arguments, timeout_seconds=timeout_seconds)
    except FunctionRaisedError as error:
        if error.is_signature_mismatch or _TOOL_ERROR_CLASS_NAME in error.class_names:
            return error.message, True
        raise
    return to_string(result), False
