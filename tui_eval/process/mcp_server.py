"""List and call the tools of an MCP server over stdio. The SDK is optional, and slow to import."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.shared.exceptions import ConnectionClosedError

from tui_eval.domain.text import Json, to_json
from tui_eval.process import mcp_launcher
from tui_eval.process.function_worker import FunctionError

# Long enough for `uvx` or `npx` to download the server.
START_TIMEOUT_SECONDS = 120

_STDERR_TAIL_BYTES = 1 << 16

# With no handler, Python would print the SDK's log records over the screen.
for _logger_name in ("mcp", "client"):
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


class McpServerError(FunctionError):
    """The server crashed, timed out or broke the protocol. `details` is the tail of its stderr."""


class McpResult(NamedTuple):
    text: str
    is_error: bool


class McpServer:
    """One server process, which the constructor starts. Always await `close`."""

    def __init__(
        self, command: Sequence[str], *, directory: Path, variables: Mapping[str, str]
    ) -> None:
        # Whether the connection is lost, so that later calls need a new server.
        self.has_ended = False
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", mcp_launcher.__file__, *command],
            env=dict(variables),
            cwd=directory,
        )
        self._stop_requested = asyncio.Event()
        # The SDK's context must be entered and left by the same task.
        self._connection = asyncio.create_task(self._hold_connection(parameters))

    async def wait_until_ready(self) -> None:
        async with self._use_client(START_TIMEOUT_SECONDS):
            pass

    async def list_tools(self) -> list[Json]:
        """Return the tools of every page, in the suite's format and with the server's names."""
        async with self._use_client(START_TIMEOUT_SECONDS) as client:
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        return [_convert_tool(tool) for tool in tools]

    async def call_tool(
        self, name: str, arguments: Json, *, timeout_seconds: float | None
    ) -> McpResult:
        async with self._use_client(timeout_seconds) as client:
            try:
                result = await client.call_tool(name, arguments)
            except MCPError as error:
                if error.code != types.INVALID_PARAMS:
                    raise
                return McpResult(error.message, is_error=True)
        text = "\n".join(map(_format_block, result.content))
        if not text and result.structured_content is not None:
            text = to_json(result.structured_content)
        return McpResult(text, is_error=result.is_error)

    async def close(self) -> None:
        self._stop_requested.set()
        if not self._client.done():
            self._connection.cancel()
        await asyncio.gather(self._connection, return_exceptions=True)
        self._stderr.close()

    async def _hold_connection(self, parameters: StdioServerParameters) -> None:
        try:
            transport = stdio_client(parameters, errlog=self._stderr)
            # The model reads a result's text, whatever its output schema says.
            async with Client(transport, validate_tool_results=False) as client:
                self._client.set_result(client)
                await self._stop_requested.wait()
        finally:
            self.has_ended = True

    @asynccontextmanager
    async def _use_client(self, timeout_seconds: float | None) -> AsyncIterator[Client]:
        """Yield the connected client, and convert any failure to McpServerError."""
        try:
            async with asyncio.timeout(timeout_seconds):
                futures = (self._client, self._connection)
                await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
                if self._connection.done():
                    self._connection.result()
                yield self._client.result()
        except Exception as error:
            raise self._convert_error(error, timeout_seconds) from None

    def _convert_error(self, error: Exception, timeout_seconds: float | None) -> McpServerError:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        message = f"the MCP server failed: {error}"
        if isinstance(error, TimeoutError):
            message = f"the MCP server timed out after {timeout_seconds:g} s"
        elif isinstance(error, ConnectionClosedError):
            self.has_ended = True
            message = "the MCP server exited"
        descriptor = self._stderr.fileno()
        offset = max(0, os.fstat(descriptor).st_size - _STDERR_TAIL_BYTES)
        stderr_tail = os.pread(descriptor, _STDERR_TAIL_BYTES, offset)
        return McpServerError(message, stderr_tail.decode(errors="replace"))


def _convert_tool(tool: types.Tool) -> Json:
    description = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **description, "parameters": tool.input_schema}


def _format_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} omitted]"
