"""A run's replies with their grades and notes, streamed case by case to bound memory."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import NamedTuple

from tui_eval.analysis.grades import combine_item_grades, replace_with_rulings
from tui_eval.domain.case import Case, RubricItem
from tui_eval.domain.fingerprints import FINGERPRINT, compute_fingerprint
from tui_eval.domain.grade import GradeEvent, Grader, GraderKind, Note
from tui_eval.domain.message import (
    Message,
    serialize_messages,
)
from tui_eval.domain.reply import Reply, Status, as_dict
from tui_eval.domain.suite import Model, Run
from tui_eval.domain.text import Json
from tui_eval.domain.transcript import Step, StepKind, Transcript, add_turn_context
from tui_eval.storage import grades, replies, stored_cases
from tui_eval.storage.database import Store

COLUMNS = (
    "case",
    "group",
    "model",
    "repeat",
    "prompt",
    "output",
    "tool_calls",
    "finish_reason",
    "status",
    "cause",
    "grade",
    "items",
    "grader",
    "note",
    "latency_s",
    "ttft_s",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    # The remaining columns let an import rebuild the run.
    "grader_kind",
    "noted_at",
    "error",
    "reasoning",
    "refused",
    "check_score",
    "verdicts",
    "ladder",
    "repair",
    "input",
    "input_id",
    "checks_id",
    "request_id",
    "reused_from",
    "order",
    "settings",
    "context_id",
    # New columns are appended, so that existing columns keep their positions.
    "reference",
    FINGERPRINT,
    "retries",
    "retry_s",
    "cached_tokens",
    "transcript",
    "context",
    "metadata",
)


# Replies are loaded in batches of about this many, which saves queries and bounds the memory.
_BATCH_REPLY_COUNT = 60
_ROLE_BY_KIND = {StepKind.MODEL: "assistant", StepKind.TOOL: "tool", StepKind.USER: "user"}


class Annotation(NamedTuple):
    """One grader's grades and note for one reply."""

    grader: Grader
    # None until every item is graded.
    grade: float | None
    # In rubric order.
    items: list[GradeEvent | None]
    note: Note | None


class ReviewedReply(NamedTuple):
    reply: Reply
    annotations: list[Annotation]


ReviewedCase = tuple[Case, list[ReviewedReply]]


def iter_reviewed_cases(
    store: Store,
    run: Run,
    *,
    apply_rulings: bool = False,
) -> Generator[ReviewedCase, None, None]:
    with store.begin_snapshot():
        cases = stored_cases.iter_cases(store, run.id)
        batch_size = max(1, _BATCH_REPLY_COUNT // (len(run.models) * run.settings.repeats))
        while batch := list(islice(cases, batch_size)):
            yield from load_reviewed_cases(store, run, batch, apply_rulings=apply_rulings)


def load_reviewed_cases(
    store: Store, run: Run, cases: Sequence[Case], *, apply_rulings: bool = False
) -> list[ReviewedCase]:
    """Load the replies to `cases` with their annotations, sorted by model and then by repeat.

    A ruling is a separate annotation, unless `apply_rulings` substitutes it for people's grades.
    """
    positions = {name: position for position, name in enumerate(run.model_names)}
    loaded = sorted(
        replies.iter_replies_to_cases(store, run.id, [case.id for case in cases]),
        key=lambda reply: (positions[reply.model], reply.repeat),
    )
    events, notes = grades.load_grades_and_notes(store, [reply.reply_hash for reply in loaded])
    if apply_rulings:
        events = replace_with_rulings(events)
    events_by_hash = defaultdict(list)
    for event in sorted(events, key=_is_ruling):
        events_by_hash[event.reply_hash].append(event)
    notes_by_hash = defaultdict(list)
    for note in notes:
        notes_by_hash[note.reply_hash].append(note)

    reviewed: dict[str, ReviewedCase] = {case.id: (case, []) for case in cases}
    for reply in loaded:
        case, case_replies = reviewed[reply.case]
        key = reply.reply_hash
        annotations = _build_annotations(case.rubric, events_by_hash[key], notes_by_hash[key])
        case_replies.append(ReviewedReply(reply, annotations))
    return list(reviewed.values())


def _build_annotations(
    rubric: tuple[RubricItem, ...], events: list[GradeEvent], notes: list[Note]
) -> list[Annotation]:
    """Group one reply's `events` and `notes` by grader."""
    rubric_texts = [item.text for item in rubric]
    events_by_grader: dict[Grader, dict[str, GradeEvent]] = {}
    for event in events:
        if event.item in rubric_texts:
            events_by_grader.setdefault(event.grader, {})[event.item] = event
    notes_by_grader = {Grader(note.grader): note for note in notes}
    for grader in notes_by_grader:
        events_by_grader.setdefault(grader, {})

    annotations = []
    for grader, by_item in events_by_grader.items():
        items = list(map(by_item.get, rubric_texts))
        grade = combine_item_grades(rubric, [item.grade if item else None for item in items])
        annotations.append(Annotation(grader, grade, items, notes_by_grader.get(grader)))
    return annotations


def _is_ruling(grade: GradeEvent) -> bool:
    return grade.grader.kind == GraderKind.RULING


def iter_reply_rows(store: Store, run: Run) -> Iterator[Json]:
    """Yield one row per reply and grader, with the keys in `COLUMNS`."""
    ranks = {case.id: case.rank for case in stored_cases.load_case_rows(store, run.id)}
    # Each model's settings are written once, on its first row.
    unwritten_settings = {model.name: _build_settings(run, model) for model in run.models}
    empty_row = dict.fromkeys(COLUMNS)
    for case, reviewed in iter_reviewed_cases(store, run):
        case_row = empty_row | _build_case_columns(case, run)
        case_row["order"] = ranks[case.id]
        for reply, annotations in reviewed:
            reply_row = case_row | _build_reply_columns(reply)
            reply_row[FINGERPRINT] = compute_fingerprint(reply_row)
            for columns in _build_grader_columns(case, annotations, run):
                row = reply_row | columns
                row["settings"] = unwritten_settings.pop(reply.model, None)
                yield row


def _build_settings(run: Run, model: Model) -> Json:
    settings = asdict(run.settings)
    # An import calls none of these models, and `checks_id` and `request_id` cover them.
    del settings["embeddings"], settings["simulated_users"]
    # An import never calls a judge that a file names.
    del settings["judge"]
    # The gate needs the `--case` selection to detect a rule whose cases may be missing.
    if run.options.cases:
        settings["selected_cases"] = run.options.cases
    return {
        "suite": run.suite,
        **settings,
        "origin": run.origin,
        "label": run.label,
        "model": asdict(model),
        "planned": run.planned_by_model[model.name],
    }


def _build_case_columns(case: Case, run: Run) -> Json:
    return {
        "case": case.id,
        "group": case.group or None,
        "prompt": case.prompt,
        "reference": case.reference or None,
        "metadata": case.metadata or None,
        "input": _build_full_input(case),
        "input_id": case.input_id,
        "checks_id": case.checks_id,
        "context_id": case.compute_context_id(run.settings.scale),
    }


def _build_full_input(case: Case) -> Json | None:
    """Return the `input` column, or None if `prompt` is the whole input."""
    full_input = {
        "messages": serialize_messages(case.messages),
        "tools": case.tools,
        "expected": case.expected,
    }
    optional: Json = {"system": case.shared_system, "turns": case.turns}
    if user := case.simulated_user:
        optional["simulated_user"] = {name: user[name] for name in ("model", "instructions")}
    if any(optional.values()):
        return full_input | {name: value for name, value in optional.items() if value}
    is_one_message = case.messages == [Message.from_text("user", case.prompt)]
    if is_one_message and not case.tools and case.expected is None:
        return None
    return full_input


def _build_reply_columns(reply: Reply) -> Json:
    completion = reply.completion
    outcome = reply.outcome
    expects_json = outcome.json_metrics.valid_json is not None
    return {
        "model": reply.model,
        "repeat": reply.repeat,
        "output": None if outcome.status == Status.ERROR else completion.output,
        "tool_calls": [call.to_json() for call in completion.tool_calls] or None,
        "finish_reason": completion.finish_reason,
        "status": outcome.status,
        "cause": outcome.cause,
        "latency_s": completion.latency_s,
        "ttft_s": completion.ttft_s,
        "input_tokens": completion.input_tokens,
        "output_tokens": completion.output_tokens,
        "cost_usd": completion.cost_usd,
        "retries": completion.retries or None,
        "retry_s": completion.retry_s,
        "cached_tokens": completion.cached_tokens,
        "error": completion.error,
        "reasoning": completion.reasoning or None,
        "refused": completion.refused or None,
        "check_score": outcome.check_score,
        "verdicts": [verdict.as_json() for verdict in outcome.verdicts] or None,
        "ladder": as_dict(outcome.json_metrics) if expects_json else None,
        "repair": _serialize_repair(reply.transcript.repair),
        "request_id": reply.request_id or None,
        "reused_from": reply.reused_from,
        **build_step_columns(reply.transcript),
    }


def build_step_columns(transcript: Transcript) -> Json:
    """Return the `transcript` and `context` columns, which are None for a single call."""
    if transcript.is_single_call:
        return {"transcript": None, "context": None}
    return {"transcript": _serialize_steps(transcript.steps), "context": transcript.context or None}


def _serialize_steps(steps: Sequence[Step]) -> list[Json]:
    """Return the messages from which `parse_transcript` restores `steps`, except a failed one."""
    messages: list[Json] = []
    call_count = 0
    call_ids: Iterator[str] = iter(())
    for completion, kind, passed in steps:
        if completion.error is not None or kind not in _ROLE_BY_KIND:
            continue
        message: Json = {"role": _ROLE_BY_KIND[kind], "content": completion.output}
        if completion.reasoning and kind is StepKind.MODEL:
            message["reasoning_content"] = completion.reasoning
        if completion.tool_calls and kind is StepKind.MODEL:
            numbered = enumerate(completion.tool_calls, start=call_count + 1)
            calls = [call.to_chat_json() | {"id": f"call_{number}"} for number, call in numbered]
            call_count += len(calls)
            call_ids = (call["id"] for call in calls)
            message |= {"content": completion.output or None, "tool_calls": calls}
        if kind is StepKind.USER and completion.latency_s is not None:
            # The row's own usage leaves out a simulated user's calls.
            message |= {"latency_s": completion.latency_s, "cost_usd": completion.cost_usd}
        if kind is StepKind.TOOL:
            message["tool_call_id"] = next(call_ids)
            if passed is False:
                message["is_error"] = True
        messages.append(message)
    return add_turn_context(messages, steps)


def _serialize_repair(repair: Step | None) -> Json | None:
    if repair is None:
        return None
    fields = {"passed": repair.passed, **repair.completion.to_json()}
    if steps := repair.completion.reported_steps:
        fields["transcript"] = _serialize_steps(steps)
    return fields


def _build_grader_columns(case: Case, annotations: list[Annotation], run: Run) -> Iterator[Json]:
    """Yield the columns of each grader's row. An ungraded reply still gets one row."""
    if not annotations:
        yield {"items": [_build_item(item, grade=None, run=run) for item in case.rubric]}
    for annotation in annotations:
        items = []
        for item, grade in zip(case.rubric, annotation.items, strict=True):
            items.append(_build_item(item, grade=grade, run=run))
        note = annotation.note
        yield {
            "grade": annotation.grade,
            "items": items,
            "grader": annotation.grader.base_name,
            "grader_kind": annotation.grader.kind,
            "note": note.note if note else None,
            "noted_at": note.at if note else None,
        }


def _build_item(item: RubricItem, *, grade: GradeEvent | None, run: Run) -> Json:
    entry: Json = {
        "text": item.text,
        "critical": item.critical,
        "grade": None,
    }
    if grade is None:
        return entry
    entry["grade"] = grade.grade
    entry["at"] = grade.at
    # `by` and `was` let an import detect the cells that a person has edited.
    entry["by"] = grade.grader.name
    entry["was"] = grade.grade
    if grade.sampling:
        entry["sampling"] = grade.sampling
    if grade.reason:
        entry["reason"] = grade.reason
    if grade.run_id not in (None, run.id):
        entry["carried_from"] = grade.run_id
    return entry
