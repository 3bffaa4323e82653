"""The checks that set a limit on characters, words or latency."""

from tui_eval.checks.kind import ReplyToCheck
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json, format_count


def _count_characters(check: Json, reply: ReplyToCheck) -> int:
    return len(reply.answer_text if check.get("keep_space") else reply.answer_text.strip())


def run_min_length(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["min_length"]
    length = _count_characters(check, reply)
    if length >= limit:
        return Verdict.ok("min_length")
    return Verdict.failed("min_length", f"{length:,} characters, under {limit:,}")


def run_max_length(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["max_length"]
    length = _count_characters(check, reply)
    if length <= limit:
        return Verdict.ok("max_length")
    return Verdict.failed(
        check="max_length",
        detail=f"{length:,} characters, over {limit:,}",
        span=(limit, len(reply.answer_text)),
    )


def is_max_length_zero(check: Json) -> bool:
    limit: int = check["max_length"]
    return limit == 0


def run_min_words(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["min_words"]
    word_count = len(reply.answer_text.split())
    if word_count >= limit:
        return Verdict.ok("min_words")
    return Verdict.failed("min_words", f"{format_count(word_count, 'word')}, under {limit:,}")


def run_max_words(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["max_words"]
    word_count = len(reply.answer_text.split())
    if word_count <= limit:
        return Verdict.ok("max_words")
    return Verdict.failed("max_words", f"{format_count(word_count, 'word')}, over {limit:,}")


def run_max_latency(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["max_latency"]
    latency = reply.completion.latency_s
    if latency is None:
        return Verdict.crashed("max_latency", "the reply's latency is not known")
    if latency + (reply.completion.retry_s or 0) <= limit:
        return Verdict.ok("max_latency")
    retry_note = ", with its retries" if latency <= limit else ""
    return Verdict.failed("max_latency", f"slower than {limit:g} s{retry_note}")
