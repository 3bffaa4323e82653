"""A `Caller` that replays the demo's recorded replies, with their recorded latencies."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.suite import RunOptions, Suite
from tui_eval.domain.text import compute_hash
from tui_eval.providers.apis.registry import build_canonical_body
from tui_eval.providers.caller import Caller, PreviewListener
from tui_eval.providers.pricing.usage import TokenUsage
from tui_eval.providers.request import Request
from tui_eval.suite.loader import load_suite

RECORDINGS_PATH = Path(__file__).with_name("recordings.jsonl")
_SUITE_PATH = Path(__file__).with_name("suite.yaml")
# The recordings were made one call at a time.
_CONCURRENCY = 1
# Streaming is simulated with this many chunks per reply.
_CHUNK_COUNT = 4


def compute_recording_id(request: Request, repeat: int) -> str:
    return compute_hash(build_canonical_body(request), repeat)


def build_demo_suite() -> Suite:
    suite = load_suite(_SUITE_PATH, RunOptions()).suite
    models = [replace(model, concurrency=_CONCURRENCY) for model in suite.models]
    return replace(suite, models=tuple(models))


def load_recordings() -> dict[str, Completion]:
    recordings = {}
    for line in RECORDINGS_PATH.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        calls = [ToolCall.from_json(call) for call in row["completion"].pop("tool_calls")]
        recordings[row["id"]] = Completion(**row["completion"], tool_calls=calls)
    return recordings


def create_replayers(suite: Suite, seconds_per_reply: float) -> dict[str, Caller]:
    """Return a caller for each of the suite's models."""
    recordings = load_recordings()
    return {model.name: _Replayer(recordings, seconds_per_reply) for model in suite.models}


class _Replayer:
    fatal_failure: Completion | None = None

    def __init__(self, recordings: dict[str, Completion], seconds_per_reply: float) -> None:
        self._recordings = recordings
        self._seconds_per_reply = seconds_per_reply

    async def complete(
        self,
        request: Request,
        *,
        repeat: int = 1,
        on_preview: PreviewListener | None = None,
    ) -> Completion:
        recorded = self._recordings[compute_recording_id(request, repeat)]
        usage = TokenUsage(input_tokens=recorded.input_tokens, output_tokens=recorded.output_tokens)
        completion = replace(recorded, cost_usd=usage.compute_cost_usd(request.model))
        shown_characters = 0

        def build_preview() -> Completion:
            return Completion(output=completion.output[:shown_characters])

        if on_preview:
            on_preview(build_preview)
        for chunk_number in range(1, _CHUNK_COUNT + 1):
            await asyncio.sleep(self._seconds_per_reply / _CHUNK_COUNT)
            shown_characters = len(completion.output) * chunk_number // _CHUNK_COUNT
        return completion

    def describe_wait_state(self) -> str:
        return ""

    async def close(self) -> None:
        """There is no connection to close."""
