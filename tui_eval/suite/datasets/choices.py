"""The choices of a multiple-choice question, and the template filters that use them."""

import re
from string import ascii_uppercase
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import format_preview, to_json, to_string
from tui_eval.formats.expressions import parse_container

# How an answer refers to its choice: by letter or key, by text, from 0, or from 1.
ANSWER_NOTATIONS = ("label", "text", "index", "number")

_LABEL_KEYS = ("label", "key", "id", "letter")
_LETTER_PREFIX = re.compile(r"\(?(?P<letter>[A-Za-z]) ?(?:\)|[.:]\s)\s*(?P<text>\S.*)", re.DOTALL)
# The templates of a reply that names one choice. The first is also the case's reference.
_SHORT_FORMATS = ("{letter}. {text}", "{letter}", "{text}", "{letter}) {text}", "({letter})")
_REPLY_FORMATS = (
    *_SHORT_FORMATS,
    *("{letter})", "({letter}) {text}", "{letter}: {text}", "{letter} - {text}"),
    *(
        prefix + short_format
        for prefix in ("Answer: ", "The answer is ", "The correct answer is ")
        for short_format in _SHORT_FORMATS
    ),
    *(r"\boxed{{{letter}}}", r"$\boxed{{{letter}}}$"),
)


class Choice(NamedTuple):
    letter: str
    # The file's own name for the choice, or else its letter.
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.letter}. {self.text}"


def parse_choices(cell: Any) -> list[Choice]:
    """Parse a list of texts or of labelled texts, or a mapping from label to text."""
    entries = _list_entries(parse_container(cell))
    # A row of a sheet may have fewer choices than the sheet has columns.
    while entries and entries[-1][1] in (None, ""):
        entries.pop()
    if len(entries) > len(ascii_uppercase):
        raise InputError(f"there are {len(entries)} choices, which is more than A to Z.")
    choices = []
    for letter, (label, text) in zip(ascii_uppercase, entries, strict=False):
        if isinstance(text, dict | list) or text in (None, ""):
            raise InputError(f"choice {letter} is not a text: {format_preview(to_json(text))}.")
        choices.append(
            Choice(letter, letter if label is None else str(label), _format_scalar(text))
        )
    texts = [_remove_letter(choice.text, choice.letter) for choice in choices]
    if any(text == choice.text for text, choice in zip(texts, choices, strict=True)):
        return choices
    return [choice._replace(text=text) for text, choice in zip(texts, choices, strict=True)]


def _format_scalar(value: Any) -> str:
    # A float from YAML prints as it was written, such as 3.10.
    return str(value) if isinstance(value, float) else to_string(value)


def _list_entries(value: Any) -> list[tuple[Any, Any]]:
    """Return the label, if any, and the text of each choice."""
    match value:
        case None | "":
            return []
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return list(zip(labels, texts, strict=True))
        case dict() if all(isinstance(text, str | None) for text in value.values()):
            return list(value.items())
        case list():
            return [_parse_entry(entry) for entry in value]
    raise InputError(f"{format_preview(to_json(value))} is not a list of choices.")


def _parse_entry(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, dict) and "text" in entry:
        return next((entry[key] for key in _LABEL_KEYS if key in entry), None), entry["text"]
    return None, entry


def _remove_letter(text: str, letter: str) -> str:
    """Convert "(A) Otter" to "Otter"."""
    match = _LETTER_PREFIX.fullmatch(text)
    return match["text"] if match and match["letter"].upper() == letter else text


def find_choice(choices: list[Choice], answer: Any, notation: str) -> Choice:
    text = _format_scalar(answer).strip()
    match notation:
        case "label":
            matches = [c for c in choices if c.label.casefold() == text.strip("().").casefold()]
        case "text":
            matches = [
                c for c in choices if c.text.strip() in (text, _remove_letter(text, c.letter))
            ]
        case "index" | "number":
            numbered = enumerate(choices, start=int(notation == "number"))
            matches = [
                choice for number, choice in numbered if text in (f"{number}", f"{number}.0")
            ]
        case _:
            raise InputError(f"'{notation}' must be one of {', '.join(ANSWER_NOTATIONS)}.")
    if not matches:
        raise InputError(f"the answer '{format_preview(text)}' is not the {notation} of a choice.")
    return matches[0]


def format_choices(cell: Any) -> str:
    return "\n".join(map(str, parse_choices(cell)))


def list_correct_replies(cell: Any, answer: Any, notation: str) -> list[str]:
    """Return the ways to write the choice that `answer` names, starting with "B. Its text"."""
    choices = parse_choices(cell)
    if not choices:
        return []
    correct_text = find_choice(choices, answer, notation).text
    # The reply "A" means choice A, even if another choice has the text "a".
    names = [name for c in choices for name in (c.letter, f"({c.letter})", f"{c.letter})")]
    names += [choice.text for choice in choices if choice.text != correct_text]
    is_text_unique = _normalize_name(correct_text) not in map(_normalize_name, names)
    replies = [
        reply_format.format(letter=choice.letter, text=choice.text)
        # Two choices may have the same text.
        for choice in choices
        if choice.text == correct_text
        for reply_format in _REPLY_FORMATS
        if is_text_unique or "{letter}" in reply_format
    ]
    # The final period is optional.
    replies += [reply[:-1] if reply.endswith(".") else f"{reply}." for reply in replies]
    return [reply for reply in dict.fromkeys(replies) if reply.strip()]


def _normalize_name(name: str) -> str:
    return name.strip().rstrip(".").casefold()
