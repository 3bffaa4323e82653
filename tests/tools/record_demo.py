"""Record the demo's missing replies: python -m tests.tools.record_demo BASE_URL

The server must have the models that the demo's suite names. SmolLM2's own chat template drops
tools, so record a case that has tools with llama.cpp's `--chat-template-file
tests/tools/demo_chat_template.jinja`. Each completion is written as it was received.
"""

import asyncio
import json
import os
import sys
from dataclasses import replace

from tui_eval.demo.replay import (
    RECORDINGS_PATH,
    build_demo_suite,
    compute_recording_id,
    load_recordings,
)
from tui_eval.domain.suite import RunOptions
from tui_eval.providers.routing import route_models
from tui_eval.runner.executor import Execution, create_callers
from tui_eval.runner.planner import plan_run, start_run
from tui_eval.storage.transfer.staging import create_scratch_store


def record_model(suite, model, options):
    """Run the suite on one model, and return a row for each call."""
    plan = plan_run(replace(suite, models=(model,)), seed=1)
    callers = create_callers(plan, os.environ)
    complete = callers[model.name].complete
    recordings = load_recordings()
    rows = []

    async def complete_and_record(request, *, repeat, on_preview=None):
        recording_id = compute_recording_id(request, repeat)
        completion = recordings.get(recording_id) or await complete(request, repeat=repeat)
        if completion.error:
            sys.exit(completion.error)
        calls = [call.to_chat_json() for call in completion.tool_calls]
        row = {
            "id": recording_id,
            "model": model.model,
            "repeat": repeat,
            "completion": completion.to_json() | {"tool_calls": calls},
        }
        rows.append(row)
        return completion

    callers[model.name].complete = complete_and_record
    with create_scratch_store() as store:
        run = start_run(store, plan, options)
        asyncio.run(Execution(store, run, plan=plan, callers=callers).make_calls())
    return rows


def main(base_url):
    suite = build_demo_suite()
    options = RunOptions(base_url=base_url)
    rows = []
    # One model at a time, so that they do not compete for the processor.
    for model in route_models(suite.models, options, environment=os.environ):
        rows += record_model(suite, model, options)
        print(model.name, "recorded", file=sys.stderr)
    RECORDINGS_PATH.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
