from dataclasses import fields

import pytest

from tests.conftest import build_cases, build_row
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reply import JsonMetrics, Outcome, Reply, ReplyResult, Status, Verdict
from tui_eval.domain.transcript import Step, StepKind, Transcript
from tui_eval.storage import replies, search


def build_full_completion(number):
    """No two fields are equal, so that swapped columns are detected."""
    values = {
        "output": f"output {number}",
        "reasoning": f"reasoning {number}",
        "tool_calls": [ToolCall(f"tool {number}", "{}")],
        "finish_reason": f"finish {number}",
        "refused": True,
        "error": f"error {number}",
        "error_cause": f"cause {number}",
        "latency_s": number + 0.1,
        "ttft_s": number + 0.2,
        "input_tokens": number + 3,
        "output_tokens": number + 4,
        "cost_usd": number + 0.5,
        "retries": number + 6,
        "retry_s": number + 0.7,
        "cached_tokens": number + 8,
    }
    assert {*values, "uncounted_attempts", "raw_items", "reported_steps"} == {
        field.name for field in fields(Completion)
    }
    return Completion(**values)


@pytest.mark.parametrize(
    "json_metrics",
    [
        JsonMetrics(valid_json=True, schema_fit=False, fields_right=0.25, after_cleanup=True),
        # An import may give only some of them.
        JsonMetrics(exact_match=False, fields_right=0.0),
        JsonMetrics(),
    ],
)
def test_a_reply_is_read_back_as_it_was_saved(user, json_metrics):
    user.run(build_cases(1), models="a")
    outcome = Outcome(
        status=Status.FAIL,
        cause="contains",
        check_score=0.75,
        verdicts=[Verdict.failed("contains", "no hello")],
        json_metrics=json_metrics,
    )
    reply = Reply(
        case="c1",
        model="a",
        repeat=2,
        reply_hash="hash",
        transcript=Transcript(
            (
                Step(build_full_completion(10)),
                Step(build_full_completion(20), StepKind.REPAIR, passed=False),
            )
        ),
        outcome=outcome,
        request_id="request",
        reused_from=7,
    )
    store = user.open_store()
    replies.save_replies(store, 1, [reply])
    assert list(replies.iter_replies(store, 1, repeat=2)) == [reply]
    _, result = replies.iter_results(store, 1)
    assert result == ReplyResult(
        case="c1",
        model="a",
        repeat=2,
        reply_hash="hash",
        status=Status.FAIL,
        cause="contains",
        check_score=0.75,
        latency_s=10.1,
        ttft_s=10.2,
        input_tokens=13,
        output_tokens=14,
        cost_usd=10.5,
        retries=16,
        cached_tokens=18,
        reused_from=7,
        valid_json=json_metrics.valid_json,
        schema_fit=json_metrics.schema_fit,
        exact_match=json_metrics.exact_match,
        fields_right=json_metrics.fields_right,
        after_cleanup=json_metrics.after_cleanup,
        repair_sent=True,
        repair_passed=False,
        repair_cost_usd=20.5,
    )


@pytest.mark.parametrize("text", ["é", "^", "-", "[", "]", "*", "?"])
def test_a_search_ignores_case_and_treats_wildcards_literally(user, text):
    user.import_rows(
        [build_row("c", "a", f"with {text.upper()} inside"), build_row("c", "b", "without")]
    )
    assert search.find_replies_with_text(user.open_store(), 1, notes_by=None, text=text) == {
        ("c", "a", 1)
    }
