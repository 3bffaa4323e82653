"""The `Caller`s that run a model's command or Python function, with no retries."""

import asyncio
import json
import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, to_string
from tui_eval.process.child_process import ChildProcess, describe_exit
from tui_eval.process.function_worker import (
    FunctionError,
    FunctionImportError,
    FunctionTimeoutError,
    FunctionWorker,
)
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.applications.error_text import (
    append_stderr,
    describe_error,
    summarize_error,
)
from tui_eval.providers.applications.request import build_application_input
from tui_eval.providers.applications.result import build_completion, parse_output
from tui_eval.providers.caller import OUTAGE_FAILURE_THRESHOLD, PreviewListener
from tui_eval.providers.http.attempt import MAX_REPLY_CHARACTERS, Utf8Decoder, create_size_error
from tui_eval.providers.http.failures import CallFailedError, FailureCause, create_timeout_error
from tui_eval.providers.http.rate_limiter import SYSTEM_CLOCK, Clock, RateLimiter
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request


class _StdoutReader:
    """Feeds a program's stdout to its reply, without the final newline."""

    def __init__(self, reply: PartialReply) -> None:
        self.too_large: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.chunks: list[str] = []
        self._reply = reply
        self._decoder = Utf8Decoder("replace")
        self._pending_newline = ""

    def feed(self, data: bytes, *, final: bool = False) -> None:
        if self.too_large.done():
            return
        text = self._pending_newline + self._decoder.decode(data, final)
        complete_text = text.removesuffix("\n").removesuffix("\r")
        self._pending_newline = text.removeprefix(complete_text)
        if data:
            self._reply.mark_received()
        self.chunks.append(complete_text)
        self._reply.add_output(complete_text)
        if self._reply.character_count > MAX_REPLY_CHARACTERS:
            self.too_large.set_result(None)


class _ProgramCaller(ABC):
    """Runs a model's program in `directory`, and redacts `keys` from its output."""

    def __init__(
        self, model: Model, *, directory: Path, keys: ApiKey, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.fatal_failure: Completion | None = None
        self._model = model
        self._directory = directory
        self._keys = keys
        self._clock = clock
        concurrency = model.concurrency or 1
        self._rate_limiter = RateLimiter(concurrency=concurrency, rpm=model.rpm, clock=clock)
        self._consecutive_timeouts = 0

    def describe_wait_state(self) -> str:
        return "" if self.fatal_failure else self._rate_limiter.describe_wait_state()

    async def complete(
        self, request: Request, *, repeat: int = 1, on_preview: PreviewListener | None = None
    ) -> Completion:
        async with self._rate_limiter:
            if self.fatal_failure:
                return self.fatal_failure
            reply = PartialReply(self._keys, self._clock.now)
            if on_preview:
                # Partial JSON is not the answer, so its preview stays empty.
                on_preview(Completion if self._model.output else reply.build_preview)
            try:
                result = await self._run(build_application_input(request), reply)
                completion = build_completion(
                    result, reply=reply, model=self._model, keys=self._keys
                )
            except CallFailedError as failure:
                return self._build_failed_completion(failure)
        self._consecutive_timeouts = 0
        return completion

    @abstractmethod
    async def _run(self, request: Json, reply: PartialReply) -> Any:
        """Return the program's result, and record its timing in `reply`."""

    def _build_failed_completion(self, failure: CallFailedError) -> Completion:
        hint = failure.fatal_hint
        is_timeout = failure.cause == FailureCause.TIMEOUT
        self._consecutive_timeouts = self._consecutive_timeouts + 1 if is_timeout else 0
        if self._consecutive_timeouts >= OUTAGE_FAILURE_THRESHOLD:
            hint = f"{OUTAGE_FAILURE_THRESHOLD} calls in a row timed out."
        error = f"{failure}. {hint}" if hint else str(failure)
        completion = Completion(error=error, error_cause=failure.cause)
        if hint and not self.fatal_failure:
            # A copy, so that identity distinguishes a failed call from one that was never made.
            self.fatal_failure = replace(completion)
            self._rate_limiter.shut_down()
        return completion


class CommandCaller(_ProgramCaller):
    async def close(self) -> None:
        """Do nothing, since each call terminates its own process."""

    async def _run(self, request: Json, reply: PartialReply) -> Any:
        output = _StdoutReader(reply)
        child = self._start(request, output)
        stop_futures: list[asyncio.Future[Any]] = [child.exit, output.too_large]
        try:
            await asyncio.wait(
                stop_futures, timeout=self._model.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            has_exited = child.exit.done()
            if has_exited:
                reply.mark_received()
                await child.drain_output()
        finally:
            await child.terminate()
        output.feed(b"", final=True)

        if output.too_large.done():
            raise create_size_error()
        if not has_exited:
            raise self._add_stderr(create_timeout_error(self._model), child)
        if exit_code := child.exit.result():
            message = f"the command {describe_exit(exit_code)}"
            raise self._add_stderr(CallFailedError(FailureCause.COMMAND_FAILED, message), child)
        return parse_output("".join(output.chunks), model=self._model, keys=self._keys)

    def _start(self, request: Json, output: _StdoutReader) -> ChildProcess:
        # ASCII-only JSON is valid in any encoding that the program assumes.
        line = json.dumps(request) + "\n"
        try:
            return ChildProcess(
                self._model.command,
                directory=self._directory,
                stdin=line.encode(),
                on_output=output.feed,
            )
        except OSError as error:
            raise CallFailedError(
                FailureCause.CANNOT_START,
                f"cannot start {self._model.command[0]}: {error.strerror}",
                fatal_hint="Check the command, and the #! line if it is a script.",
            ) from None

    def _add_stderr(self, failure: CallFailedError, child: ChildProcess) -> CallFailedError:
        stderr = child.stderr_tail.decode(errors="replace")
        return CallFailedError(failure.cause, append_stderr(str(failure), stderr, self._keys))


class FunctionCaller(_ProgramCaller):
    def __init__(self, model: Model, *, directory: Path, keys: ApiKey) -> None:
        super().__init__(model, directory=directory, keys=keys)
        file, _, self._function_name = model.python.rpartition(":")
        self._worker = FunctionWorker(directory / file, directory=directory)

    async def close(self) -> None:
        await self._worker.close()

    async def _run(self, request: Json, reply: PartialReply) -> Any:
        timeout = self._model.timeout
        try:
            # The latency leaves out the import.
            await self._worker.start(timeout_seconds=timeout)
            reply.mark_sent()
            result = await self._worker.call(
                self._function_name, [request], timeout_seconds=timeout
            )
        except FunctionError as error:
            raise self._convert_error(error) from None
        reply.mark_received()
        if len(to_string(result)) > MAX_REPLY_CHARACTERS:
            raise create_size_error()
        return result

    def _convert_error(self, error: FunctionError) -> CallFailedError:
        if isinstance(error, FunctionTimeoutError):
            return create_timeout_error(self._model)
        if isinstance(error, FunctionImportError):
            hint = f"To see why, run: {sys.executable} {self._model.python.rpartition(':')[0]}"
            message = summarize_error(error, self._keys)
            return CallFailedError(FailureCause.CANNOT_START, message, fatal_hint=hint)
        return CallFailedError(FailureCause.COMMAND_FAILED, describe_error(error, self._keys))
