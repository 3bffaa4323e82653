"""The `regex` check. Matching runs in a subprocess, because backtracking can be unbounded."""

import re
from functools import cache
from itertools import filterfalse

from tui_eval.checks import subprocess_worker
from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json

# The first two Unicode planes, which contain the common scripts and emoji.
_COMMON_CODE_POINTS = range(0x20000)


def validate(check: Json, context: LoadContext) -> list[Json]:
    pattern = check["regex"]
    if not pattern:
        raise InputError("'regex' is empty, so every reply would pass.")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"'regex' is not a valid regular expression: {error}.") from None
    return [check]


def run(check: Json, reply: ReplyToCheck) -> Verdict:
    pattern = check["regex"]
    if subprocess_worker.call(
        _matches_pattern,
        pattern,
        reply.answer_text,
        timeout_seconds=subprocess_worker.REGEX_TIMEOUT_SECONDS,
    ):
        return Verdict.ok("regex")
    return Verdict.failed("regex", f"nothing matches {pattern}")


def _matches_pattern(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None


def expects_empty_reply(check: Json) -> bool:
    return subprocess_worker.call(
        _matches_empty_but_no_character,
        check["regex"],
        timeout_seconds=subprocess_worker.REGEX_TIMEOUT_SECONDS,
    )


@cache
def _matches_empty_but_no_character(pattern: str) -> bool:
    """Return True for `^$` and `^(none)?$`, but not for `^[^<>]*$`, which also matches text."""
    compiled = re.compile(pattern)
    if not compiled.search(""):
        return False
    characters = map(chr, _COMMON_CODE_POINTS)
    return not any(map(compiled.search, filterfalse(str.isspace, characters)))
