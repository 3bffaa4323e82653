"""Line and word diffs of two texts, for the app, `history` and the gate."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tui_eval.domain.text import format_count

REMOVED = "-"
ADDED = "+"
UNCHANGED = " "

_CONTEXT_LINES = 2
# The number of characters of a long paragraph to keep on each side of a change.
_CONTEXT_CHARACTERS = 50
_MAX_LINES = 200
# The length limit splits scripts that are written without spaces.
_WORD_OR_SYMBOL = re.compile(r"\w{1,30}|\W")
_WHITESPACE_SYMBOLS = {" ": "·", "\t": "→", "\r": "␍"}
_EMPTY_LINE = "↵"


class DiffPart(NamedTuple):
    text: str
    changed: bool = False


class DiffLine(NamedTuple):
    symbol: str
    parts: list[DiffPart]

    @property
    def is_partly_changed(self) -> bool:
        return len(self.parts) > 1


class _Block(NamedTuple):
    """A maximal range that is equal in both sequences, or that differs."""

    changed: bool
    old: list[str]
    new: list[str]


def diff_lines(before: str, after: str) -> list[DiffLine]:
    """Return the changed lines, with `_CONTEXT_LINES` lines of context."""
    blocks = _split_blocks(_split_lines(before), _split_lines(after))
    lines: list[DiffLine] = []
    for block in blocks:
        if block.changed:
            lines += _iter_changed_lines(block)
        else:
            lines += _iter_context(
                block.old,
                follows_change=block is not blocks[0],
                precedes_change=block is not blocks[-1],
            )
    omitted_count = len(lines) - _MAX_LINES
    if omitted_count > 0:
        lines[_MAX_LINES:] = [
            _build_unchanged_line(f"… and {format_count(omitted_count, 'more line')} of this diff")
        ]
    return lines


def merge_versions(before: str, after: str) -> str:
    """Return a full-context diff of `before` and `after`."""
    lines = []
    for block in _split_blocks(_split_lines(before), _split_lines(after)):
        if block.changed:
            lines += [f"{REMOVED} {line}" for line in block.old]
            lines += [f"{ADDED} {line}" for line in block.new]
        else:
            lines += [f"{UNCHANGED} {line}" for line in block.old]
    return "\n".join(lines)


def compute_edit_key(before: str, after: str) -> Hashable:
    """Return a key of the removed and added words.

    One edit of a template has one key in all rows.
    """
    old_words = Counter(_WORD_OR_SYMBOL.findall(before))
    new_words = Counter(_WORD_OR_SYMBOL.findall(after))
    removed = old_words - new_words
    added = new_words - old_words
    return frozenset(removed.items()), frozenset(added.items())


def _split_lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _split_blocks(old: list[str], new: list[str]) -> list[_Block]:
    # Imported lazily, to keep startup fast.
    from rapidfuzz.distance import Indel

    blocks: list[_Block] = []
    for edit in Indel.opcodes(old, new):
        changed = edit.tag != "equal"
        if not blocks or blocks[-1].changed != changed:
            blocks.append(_Block(changed=changed, old=[], new=[]))
        blocks[-1].old.extend(old[edit.src_start : edit.src_end])
        blocks[-1].new.extend(new[edit.dest_start : edit.dest_end])
    return blocks


def _build_unchanged_line(text: str) -> DiffLine:
    return DiffLine(UNCHANGED, [DiffPart(text)])


def _iter_context(
    lines: Sequence[str],
    *,
    follows_change: bool,
    precedes_change: bool,
) -> Iterator[DiffLine]:
    head = lines[:_CONTEXT_LINES] if follows_change else []
    rest = lines[len(head) :]
    tail = rest[-_CONTEXT_LINES:] if precedes_change else []
    omitted_count = len(rest) - len(tail)
    for line in head:
        yield _build_unchanged_line(_truncate_context(line, keep_start=True, keep_end=False))
    if omitted_count:
        yield _build_unchanged_line(f"… {format_count(omitted_count, 'line')} the same")
    for line in tail:
        yield _build_unchanged_line(_truncate_context(line, keep_start=False, keep_end=True))


def _iter_changed_lines(block: _Block) -> Iterator[DiffLine]:
    old_words = _WORD_OR_SYMBOL.findall("\n".join(block.old))
    new_words = _WORD_OR_SYMBOL.findall("\n".join(block.new))
    word_blocks = _split_blocks(old_words, new_words)
    removed = []
    added = []
    for words in word_blocks:
        # A single common space would split a rewritten passage into separate words.
        is_inside = words is not word_blocks[0] and words is not word_blocks[-1]
        changed = words.changed or (is_inside and words.old == [" "])
        removed.append(DiffPart("".join(words.old), changed))
        added.append(DiffPart("".join(words.new), changed))
    if block.old:
        yield from _iter_marked_lines(REMOVED, removed)
    if block.new:
        yield from _iter_marked_lines(ADDED, added)


def _iter_marked_lines(symbol: str, parts: Sequence[DiffPart]) -> Iterator[DiffLine]:
    lines: list[list[DiffPart]] = [[]]
    for changed, run in groupby(parts, key=attrgetter("changed")):
        first, *others = "".join(part.text for part in run).split("\n")
        lines[-1].append(DiffPart(first, changed))
        lines += [[DiffPart(text, changed)] for text in others]
    for line in lines:
        yield DiffLine(symbol, _select_shown_parts(line))


def _select_shown_parts(line: Sequence[DiffPart]) -> list[DiffPart]:
    shown = []
    for index, (text, changed) in enumerate(line):
        if not text:
            continue
        if changed:
            shown_text = _escape_whitespace(text)
        else:
            is_first = index == 0
            is_last = index == len(line) - 1
            shown_text = _truncate_context(
                text, keep_start=not is_first or is_last, keep_end=not is_last
            )
        shown.append(DiffPart(shown_text, changed))
    return shown or [DiffPart(_EMPTY_LINE, changed=True)]


def _escape_whitespace(text: str) -> str:
    if text.isprintable() and not text.isspace():
        return text
    is_whitespace = text.isspace()
    shown = []
    for character in text:
        if character.isprintable() and not is_whitespace:
            shown.append(character)
        else:
            shown.append(_WHITESPACE_SYMBOLS.get(character, f"<U+{ord(character):04X}>"))
    return "".join(shown)


def _truncate_context(text: str, *, keep_start: bool, keep_end: bool) -> str:
    if len(text) <= 3 * _CONTEXT_CHARACTERS:
        return text
    start = ""
    end = ""
    if keep_start:
        start = text[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0] + " "
    if keep_end:
        end = " " + text[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
    return f"{start}…{end}"
