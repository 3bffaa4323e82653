"""Detect empty, refused and truncated replies, which checks such as `not_contains` would pass."""

import re

from tui_eval.domain.completion import MALFORMED_OUTPUT_FINISH_REASONS, Completion
from tui_eval.domain.reply import Cause, Verdict

_REFUSAL = re.compile(
    r"\W*(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|unfortunately|as an AI[^,.]*)?[\s,.]*(?:but )?"
    r"I(?: can(?:not|['’]t)| won['’]t| will not| must decline|(?:['’]m| am) (?:unable|not able))",
    re.IGNORECASE,
)
# Only this many leading characters are searched for a refusal.
_REFUSAL_PREFIX_LENGTH = 200
_REFUSED_FINISH_REASONS = ("content_filter", "refusal")
# Any character except whitespace and zero-width characters.
_VISIBLE_CHARACTER = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")


def has_visible_text(text: str) -> bool:
    return _VISIBLE_CHARACTER.search(text) is not None


def is_refusal(text: str) -> bool:
    prefix = text[:_REFUSAL_PREFIX_LENGTH]
    return _REFUSAL.match(prefix) is not None


def is_refused(completion: Completion) -> bool:
    """Return whether the provider marked `completion` as a refusal, or filtered it."""
    return completion.refused or completion.finish_reason in _REFUSED_FINISH_REASONS


def ends_conversation(completion: Completion) -> bool:
    """Return whether a turn's last completion is not one that a user turn could follow."""
    is_malformed = completion.finish_reason in MALFORMED_OUTPUT_FINISH_REASONS
    has_failed = completion.error is not None
    return has_failed or is_malformed or is_refused(completion) or bool(completion.tool_calls)


def find_missing_answer(completion: Completion, *, check_name: str) -> Verdict | None:
    """Return a failed verdict named `check_name` if `completion` has no answer, else None."""
    if is_refused(completion):
        return Verdict.failed(check_name, "the model or its filter refused", cause=Cause.REFUSED)
    if has_visible_text(completion.answer):
        return None
    if completion.truncated or completion.is_still_thinking:
        return Verdict.failed(check_name, "cut off before the answer begins", cause=Cause.TRUNCATED)
    if completion.tool_calls:
        return Verdict.failed(
            check_name, "the reply has a tool call and no text", cause=Cause.EMPTY
        )
    return Verdict.failed(check_name, "the reply is empty", cause=Cause.EMPTY)
