"""Format a case's question as one line, for lists."""

from os.path import commonprefix

from tui_eval.domain.case import Case
from tui_eval.domain.message import (
    Message,
    TextPart,
    find_last_user_turn,
)

# A shorter shared prefix is kept as part of the question.
_MIN_SHARED_PREFIX_LENGTH = 24
_MAX_CHARACTERS = 300


def format_question_line(case: Case, *, neighbours: list[Case]) -> str:
    """Format the question of `case`, eliding a long prefix that it shares with one of
    `neighbours`.
    """
    text = _get_last_user_text(case)
    prefix_length = 0
    for neighbour in neighbours:
        other = _get_last_user_text(neighbour)
        if other != text:
            prefix = commonprefix([text, other])  # noqa: RUF071, since these are not paths
            prefix_length = max(prefix_length, _find_last_word_boundary(prefix))
    if prefix_length < _MIN_SHARED_PREFIX_LENGTH:
        return _collapse_whitespace(text)
    return "…" + _collapse_whitespace(text[prefix_length:])


def _find_last_word_boundary(text: str) -> int:
    last_break = max(text.rfind(" "), text.rfind("\n"))
    if len(text) - last_break > _MIN_SHARED_PREFIX_LENGTH:
        # Some scripts have no spaces between words.
        return len(text)
    return last_break + 1


def _collapse_whitespace(text: str) -> str:
    words = text.lstrip()[:_MAX_CHARACTERS].split()
    return " ".join(words)


def _get_last_user_text(case: Case) -> str:
    index = find_last_user_turn(case.messages)
    return _get_text(case.messages[index]) if index >= 0 else case.prompt


def _get_text(message: Message) -> str:
    return " ".join(part.text for part in message.content if isinstance(part, TextPart))
