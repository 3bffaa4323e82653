"""Add the files in a case's `attachments` to its messages, as data: URLs."""

from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentPart, Message, find_last_user_turn
from tui_eval.domain.text import format_preview, to_json
from tui_eval.formats.text import MEGABYTE
from tui_eval.suite.included_files import IncludedFiles
from tui_eval.suite.problems import InvalidFieldError

# With these, a request stays within the Messages API's 32 MB and its pixel limit.
_MAX_FILE_COUNT = 20
_MAX_TOTAL_BYTES = 20 * MEGABYTE


def add_attachments(messages: list[Message], raw_value: Any, files: IncludedFiles) -> list[Message]:
    """Return `messages` with the files that `raw_value` names added to the last user turn."""
    index = find_last_user_turn(messages)
    try:
        if index < 0:
            raise InputError("'attachments' needs a user message to be added to.")
        attachments = _read_attachments(_list_paths(raw_value), files)
    except InputError as error:
        raise InvalidFieldError(str(error), "attachments") from None
    return [
        *messages[:index],
        messages[index].with_attachments(attachments),
        *messages[index + 1 :],
    ]


def _list_paths(raw_value: Any) -> list[str]:
    """Flatten `raw_value`. A template may have rendered any entry as a list."""
    if isinstance(raw_value, list):
        return [path for entry in raw_value for path in _list_paths(entry)]
    if not isinstance(raw_value, str) or not raw_value.strip() or not raw_value.isprintable():
        raise InputError(f"an attachment must be a path, got {format_preview(to_json(raw_value))}.")
    if raw_value.startswith(("http://", "https://", "data:")):
        raise InputError(
            f"an attachment must be a local file, got '{format_preview(raw_value)}'. "
            "Put a URL in an image_url part of 'messages'."
        )
    return [raw_value]


def _read_attachments(paths: list[str], files: IncludedFiles) -> list[AttachmentPart]:
    if len(paths) > _MAX_FILE_COUNT:
        raise InputError(f"a case is limited to {_MAX_FILE_COUNT} attachments, got {len(paths)}.")
    attachments = [files.read_attachment(path) for path in paths]
    total_bytes = sum(len(attachment.url) for attachment in attachments) * 3 // 4
    if total_bytes > _MAX_TOTAL_BYTES:
        raise InputError(
            f"a case's attachments are limited to {_MAX_TOTAL_BYTES // MEGABYTE} MB in total, "
            f"got {total_bytes / MEGABYTE:.1f} MB."
        )
    return attachments
