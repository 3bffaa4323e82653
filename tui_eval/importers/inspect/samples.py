"""Convert one sample of an Inspect log to the input, reply, usage and outcome columns of a row."""

import itertools
import math
import re
from collections.abc import Iterable
from string import ascii_uppercase
from typing import Any, NamedTuple

from tui_eval.checks.outcome import combine_verdicts
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json, format_preview, map_strings, to_json
from tui_eval.importers.rows.conversations import build_input_columns, get_content_text
from tui_eval.importers.rows.replies import build_lost_call

_ATTACHMENT = re.compile(r"attachment://(\w+)")
_SCORING_STEPS = ("scorers", "scorer")
_RESOLVED_KEYS = ("input", "choices", "target", "messages", "output", "scores")
_SCORES_BY_LETTER = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_SCORES_BY_WORD = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MAX_DETAIL_LENGTH = 2000


def resolve_attachments(sample: Json) -> Json:
    """Return `sample` with each attachment:// reference replaced by its content."""
    attachments = sample.get("attachments") or {}

    def resolve_reference(text: str) -> Any:
        reference = _ATTACHMENT.fullmatch(text)
        return attachments[reference[1]] if reference else text

    return sample | {key: map_strings(sample.get(key), resolve_reference) for key in _RESOLVED_KEYS}


# Input


def build_question_columns(sample: Json) -> Json:
    """Use the dataset's input: what a solver adds to it is part of the system under test."""
    raw_input = sample["input"]
    if isinstance(raw_input, str):
        raw_input = [{"role": "user", "content": raw_input}]
    messages = [_convert_message(message) for message in raw_input]

    choices = _label_choices(sample["choices"] or [])
    if choices:
        messages[-1]["content"] += "\n\n" + "\n".join(choices.values())

    targets = sample["target"] or []
    if isinstance(targets, str):
        targets = [targets]
    reference = "\n".join(choices.get(target, target) for target in targets)
    return build_input_columns(messages) | {"reference": reference}


def _label_choices(choices: list[str]) -> dict[str, str]:
    """Label the choices as Inspect does: A to Z, then 1, 2 and so on."""
    labels = itertools.chain(ascii_uppercase, map(str, itertools.count(1)))
    return {label: f"{label}) {choice}" for label, choice in zip(labels, choices, strict=False)}


def _convert_message(message: Json) -> Json:
    """Convert `message` to OpenAI's form, without the ids, which differ between logs."""
    converted: Json = {"role": message["role"], "content": _get_text(message)}
    if calls := _list_tool_calls(message):
        converted["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    return converted


def _get_text(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        content = [part for part in content if part["type"] != "reasoning"]
    return get_content_text(content) or ""


def _list_tool_calls(message: Json) -> list[Json]:
    return [
        ToolCall.from_json({"name": call["function"], "arguments": call["arguments"]}).to_json()
        for call in message.get("tool_calls") or []
    ]


# Reply


def build_reply_columns(sample: Json, *, model: str) -> Json:
    messages = _list_reply_messages(sample["messages"] or [])
    if lost_call_columns := _detect_lost_call(sample):
        return lost_call_columns | {"transcript": _convert_transcript(messages)}
    output = sample["output"]
    choices = output.get("choices")
    choice = choices[0] if choices else {}
    message = choice.get("message", {})
    stop_reason = choice.get("stop_reason")
    has_refusal = any(part.get("refusal") for part in _list_parts(message))
    if len(messages) > 1:
        step_columns = {"transcript": _convert_transcript(messages)}
    else:
        step_columns = {"tool_calls": _list_tool_calls(messages[0] if messages else message)}
    return {
        "output": output.get("completion") or _get_text(message),
        "reasoning": _extract_reasoning(message),
        **step_columns,
        "finish_reason": stop_reason,
        "refused": has_refusal or stop_reason == "content_filter",
        **_build_usage_columns(sample, model=model),
    }


def _detect_lost_call(sample: Json) -> Json | None:
    """Return the columns of a lost call, or None.

    A reply that was scored at a limit keeps its verdict, because losing it would favour the model.
    """
    output = sample["output"] or {}
    has_reply = bool(output.get("choices") or output.get("completion"))
    is_scored = bool(sample["scores"])
    if error := sample.get("error"):
        return build_lost_call(error["message"], cause="error")
    if sample.get("invalidation"):
        return build_lost_call("the sample is marked as invalid", cause="invalidated")
    if limit := sample.get("limit"):
        kind = limit["type"]
        has_verdict = has_reply and is_scored
        if kind == "operator" or not has_verdict:
            return build_lost_call(f"the sample was stopped at its {kind} limit", cause="limit")
    if not has_reply and not is_scored:
        reason = output.get("error") or "the sample has no output"
        return build_lost_call(reason, cause="error")
    return None


def _list_parts(message: Json) -> list[Json]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def _extract_reasoning(message: Json) -> str:
    texts = []
    for part in _list_parts(message):
        if part["type"] != "reasoning":
            continue
        text = part.get("reasoning")
        # Redacted reasoning is encrypted.
        if part.get("redacted") or not text:
            text = part.get("summary")
        if text:
            texts.append(text)
    return "\n".join(texts).strip() or message.get("reasoning") or ""


def _list_reply_messages(messages: list[Json]) -> list[Json]:
    """Return the messages from the first generated one on, without a solver's system messages.

    If an agent marked none as generated, that is the first assistant message after the input.
    """
    sources = [message.get("source") for message in messages]
    start = len(messages)
    if "generate" in sources:
        start = sources.index("generate")
    elif "input" in sources:
        start -= sources[::-1].index("input")
    remaining = itertools.dropwhile(
        lambda message: message["role"] != "assistant", messages[start:]
    )
    return [message for message in remaining if message["role"] != "system"]


def _convert_transcript(messages: list[Json]) -> list[Json]:
    """Convert `messages` to OpenAI's form, with each tool's result directly after its call.

    In the log, the messages of a handoff can come between the two.
    """
    groups: list[list[Json]] = []
    # The id and the group of each call that has no result yet, latest message first.
    pending_calls: list[tuple[str, list[Json]]] = []
    for message in messages:
        if message["role"] == "tool":
            result = _convert_tool_result(message)
            for index, (call_id, group) in enumerate(pending_calls):
                if message.get("tool_call_id") in (None, call_id):
                    group.append(result)
                    del pending_calls[index]
                    break
            else:
                text = f"[result of a tool call that the log lacks] {result['content']}"
                groups.append([{"role": "user", "content": text}])
            continue
        converted: Json = _convert_message(message) | {
            "reasoning_content": _extract_reasoning(message)
        }
        groups.append([converted])
        call_ids = [call.get("id", "") for call in message.get("tool_calls") or []]
        for call, call_id in zip(converted.get("tool_calls", []), call_ids, strict=True):
            call["id"] = call_id
        pending_calls[:0] = [(call_id, groups[-1]) for call_id in call_ids]
    return [message for group in groups for message in group]


def _convert_tool_result(message: Json) -> Json:
    # Older logs have only the text of an error, in `tool_error`.
    error = message["error"]["message"] if message.get("error") else message.get("tool_error")
    return {
        "role": "tool",
        "tool_call_id": message.get("tool_call_id"),
        "content": _get_text(message) if error is None else f"Error: {error}",
        "is_error": error is not None,
    }


# Usage


def _build_usage_columns(sample: Json, *, model: str) -> Json:
    """Sum the latency, tokens and cost of the calls of `model`. A sum is None if any term is.

    The sample's own totals are not used, because they include the calls of a model grader.
    """
    usages = [_read_usage(output) for output in _list_model_outputs(sample, model=model)]
    totals = {}
    for name in usages[0]:
        terms = [usage[name] for usage in usages]
        totals[name] = None if None in terms else sum(terms)
    return totals


def _list_model_outputs(sample: Json, *, model: str) -> list[Json]:
    outputs = []
    for event in sample.get("events") or []:
        if event.get("type") in _SCORING_STEPS:
            break
        if event["event"] == "model" and not event.get("error") and event["model"] == model:
            outputs.append(event["output"])
    return outputs or [sample["output"]]


def _read_usage(output: Json) -> Json:
    usage = output.get("usage") or {}
    return {
        "latency_s": output.get("time"),
        "input_tokens": _count_input_tokens(usage),
        "output_tokens": usage.get("output_tokens"),
        "cost_usd": usage.get("total_cost"),
    }


def _count_input_tokens(usage: Json) -> int | None:
    """Include cached tokens, which newer logs count separately, as `total_tokens` shows."""
    if not usage:
        return None
    count: int = usage["input_tokens"]
    if count + usage["output_tokens"] == usage.get("total_tokens"):
        return count
    for name in ("input_tokens_cache_read", "input_tokens_cache_write"):
        count += usage.get(name) or 0
    return count


# Scores. Only a score of 1 passes, and partial credit is kept


class InspectScore(NamedTuple):
    value: Any
    explanation: str


def read_scores(sample: Json) -> dict[str, InspectScore]:
    """Return the scores by scorer name. A dict value yields one per key, named SCORER.KEY."""
    raw_scores = sample["scores"] or {}
    scores = {}
    for name, score in raw_scores.items():
        value = score["value"]
        # Keep the end, where a model grader states its conclusion.
        explanation = (score.get("explanation") or "")[-_MAX_DETAIL_LENGTH:]
        if isinstance(value, dict):
            for key, part in value.items():
                scores[f"{name}.{key}"] = InspectScore(value=part, explanation=explanation)
        elif not _is_unscored(value):
            scores[name] = InspectScore(value=value, explanation=explanation)
    return scores


def build_outcome_columns(scores: dict[str, InspectScore], *, scorers: Iterable[str]) -> Json:
    verdicts = [_build_verdict(name, scores.get(name)) for name in scorers]
    if not verdicts:
        return {}
    outcome = combine_verdicts(verdicts)
    return {
        "status": outcome.status,
        "cause": outcome.cause,
        "check_score": outcome.check_score,
        "verdicts": [verdict.as_json() for verdict in verdicts],
    }


def _is_unscored(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _build_verdict(name: str, score: InspectScore | None) -> Verdict:
    if score is None or _is_unscored(score.value):
        return Verdict.crashed(name, "the scorer gave this sample no score")
    numeric_score = _to_score(score.value)
    if not 0 <= numeric_score <= 1:
        quoted = format_preview(to_json(score.value))
        raise InputError(
            f"the scorer '{name}' gives {quoted}, which is not C, P, I, N, true, false or a "
            "number from 0 to 1. Name the scorers to use with --scorer NAME, or add "
            "--scorer none and grade the replies yourself."
        )
    if numeric_score == 1:
        return Verdict.ok(name)
    detail = f"scored {score.value}. {score.explanation}".strip()
    return Verdict(check=name, passed=False, score=numeric_score, cause=name, detail=detail)


def _to_score(value: Any) -> float:
    if isinstance(value, str):
        value = _SCORES_BY_LETTER.get(value, _SCORES_BY_WORD.get(value.lower(), value))
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return math.nan
