"""Describe the failure of a user's program. Text is redacted before it is truncated."""

import re

from tui_eval.domain.text import fix_surrogates
from tui_eval.process.function_worker import FunctionError
from tui_eval.providers.keys import ApiKey

_MAX_DETAILS_CHARACTERS = 1500
_MAX_SUMMARY_CHARACTERS = 300
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")


def append_stderr(message: str, stderr: str, keys: ApiKey) -> str:
    """Append the tail of `stderr`. Its last line comes first, for one-line displays."""
    stderr = _sanitize(stderr, keys)
    if not stderr:
        return message
    last_line = stderr.splitlines()[-1].strip()[:_MAX_SUMMARY_CHARACTERS]
    message = f"{message}: {last_line}"
    if last_line != stderr:
        message += f"\n\nThe end of its stderr:\n{stderr[-_MAX_DETAILS_CHARACTERS:]}"
    return message


def summarize_error(error: FunctionError, keys: ApiKey) -> str:
    return _sanitize(str(error), keys)[:_MAX_SUMMARY_CHARACTERS]


def describe_error(error: FunctionError, keys: ApiKey) -> str:
    """Return the summary of `error`, followed by the tail of its traceback or stderr."""
    details = _sanitize(error.details, keys)[-_MAX_DETAILS_CHARACTERS:]
    return f"{summarize_error(error, keys)}\n\n{details}".rstrip()


def _sanitize(text: str, keys: ApiKey) -> str:
    return keys.redact_fragments(_ANSI_COLOR.sub("", fix_surrogates(text))).strip()
