"""Long text and JSON values, each stored once in the table `texts` under its hash.

A packed string has a reference in place of each long segment: a marker character and a hash. A
packed JSON document has such strings, and may have a reference in place of a whole value.
"""

import hashlib
import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates, to_json

if TYPE_CHECKING:
    from tui_eval.storage.database import Store

# Unicode noncharacters. The views in `migrations.format_3` depend on them and on the hash length.
_TEXT_MARKER = "\ufdd0"
_JSON_MARKER = "\ufdd1"
_HASH_BYTES = 12
_TEXT_REFERENCE = re.compile(f"{_TEXT_MARKER}([0-9a-f]{{{2 * _HASH_BYTES}}})")

# Shorter strings stay inline, since a reference costs two index entries and a lookup.
MIN_TEXT_LENGTH = 1024
# The limit for values that many cases usually share, such as a schema.
_MIN_SHARED_LENGTH = 200
_READ_CACHE_SIZE = 64


def _has_marker(text: str) -> bool:
    return _TEXT_MARKER in text or _JSON_MARKER in text


def abbreviate_references(packed: str) -> str:
    """Replace each text reference in `packed` with a label that still distinguishes the texts."""
    return _TEXT_REFERENCE.sub(r"(long text \1)", packed) if _TEXT_MARKER in packed else packed


class TextPacker:
    """Packs the strings and JSON values of one write, and collects the texts that they refer to."""

    def __init__(self, long_strings: Iterable[str] = ()) -> None:
        """A long prefix or suffix that `long_strings` have in common is stored once.

        Prompts that are rendered from one long template differ only in a short segment.
        """
        by_start = defaultdict(set)
        by_end = defaultdict(set)
        for string in long_strings:
            by_start[string[:MIN_TEXT_LENGTH]].add(string)
            by_end[string[-MIN_TEXT_LENGTH:]].add(string)
        self._prefixes = {
            start: _find_common_prefix(list(strings))
            for start, strings in by_start.items()
            if len(strings) > 1
        }
        self._suffixes = {
            end: _find_common_suffix(list(strings))
            for end, strings in by_end.items()
            if len(strings) > 1
        }
        self._hashes: dict[str, str] = {}
        # By `id`. Each entry keeps its value alive, so that no other object gets that id.
        self._shared_values: dict[int, tuple[Any, str]] = {}

    def _add_text(self, text: str) -> str:
        """Collect `text`, and return its hash."""
        if text not in self._hashes:
            encoded = fix_surrogates(text).encode()
            self._hashes[text] = hashlib.blake2b(encoded, digest_size=_HASH_BYTES).hexdigest()
        return self._hashes[text]

    def _pack_segment(self, text: str) -> str:
        # Referenced text is never expanded again, which escapes any marker in it.
        # NUL needs that too, since the views resolve references with substr(), which stops there.
        if len(text) < MIN_TEXT_LENGTH and not _has_marker(text) and "\0" not in text:
            return text
        return _TEXT_MARKER + self._add_text(text)

    def pack_string(self, text: str) -> str:
        if len(text) < MIN_TEXT_LENGTH:
            return self._pack_segment(text)
        prefix = self._prefixes.get(text[:MIN_TEXT_LENGTH], "")
        if not text.startswith(prefix):
            prefix = ""
        suffix = self._suffixes.get(text[-MIN_TEXT_LENGTH:], "")
        if not text.endswith(suffix, len(prefix)):
            suffix = ""
        middle = text[len(prefix) : len(text) - len(suffix)]
        return "".join(map(self._pack_segment, (prefix, middle, suffix)))

    def pack_value(self, value: Any) -> Any:
        """Return a copy of the JSON value `value`, with every string packed."""
        if isinstance(value, str):
            return self.pack_string(value)
        if isinstance(value, dict):
            return {self.pack_value(key): self.pack_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.pack_value(item) for item in value]
        return value

    def pack_json(self, value: Any) -> str:
        return to_json(self.pack_value(value))

    def pack_shared_json(self, value: Any) -> str:
        """Like `pack_json`, for a value that many cases are likely to share as a whole."""
        if id(value) not in self._shared_values:
            self._shared_values[id(value)] = value, self._pack_whole_value(value)
        return self._shared_values[id(value)][1]

    def _pack_whole_value(self, value: Any) -> str:
        if isinstance(value, str):
            if _MIN_SHARED_LENGTH <= len(value) < MIN_TEXT_LENGTH:
                return to_json(_TEXT_MARKER + self._add_text(value))
            return self.pack_json(value)
        text = to_json(value)
        if len(text) < _MIN_SHARED_LENGTH and not _has_marker(text):
            return text
        return to_json(_JSON_MARKER + self._add_text(text))

    def save(self, connection: sqlite3.Connection, run_id: int) -> None:
        """Store the collected texts, and record that the run `run_id` refers to them."""
        connection.executemany(
            "insert or ignore into texts (hash, text) values (?, ?)",
            ((text_hash, fix_surrogates(text)) for text, text_hash in self._hashes.items()),
        )
        connection.executemany(
            "insert or ignore into run_texts (run_id, hash) values (?, ?)",
            ((run_id, text_hash) for text_hash in self._hashes.values()),
        )


def _find_common_prefix(strings: Sequence[str]) -> str:
    """End at a nearby line break, so that other strings from the template give the same result."""
    prefix = commonprefix(strings)  # noqa: RUF071 (not paths)
    line_end = prefix.rfind("\n", -_MIN_SHARED_LENGTH) + 1
    return prefix[:line_end] if line_end else prefix


def _find_common_suffix(strings: Sequence[str]) -> str:
    """Start at a nearby line break, for the same reason as `_find_common_prefix`."""
    suffix = strings[0]
    for string in strings:
        if not string.endswith(suffix):
            suffix = commonprefix([suffix[::-1], string[::-1]])[::-1]  # noqa: RUF071 (not paths)
    return suffix[max(suffix.find("\n", 0, _MIN_SHARED_LENGTH), 0) :]


class TextUnpacker:
    """Resolves references. Values that refer to the same text share one object in memory."""

    def __init__(self, store: "Store", *, skipped_keys: Collection[str] = ()) -> None:
        """The values of `skipped_keys` stay packed, at any depth."""
        self._store = store
        self._skipped_keys = skipped_keys
        self._resolve = lru_cache(maxsize=_READ_CACHE_SIZE)(self._resolve_references)

    def _load_text(self, text_hash: str) -> str:
        row = self._store.fetch_row("select text from texts where hash = ?", [text_hash])
        if row is None:
            raise InputError("the run has been deleted. `tui-eval history` lists the other runs.")
        return str(row[0])

    def _resolve_references(self, packed: str) -> Any:
        if packed.startswith(_JSON_MARKER):
            return json.loads(self._load_text(packed[1:]))
        return _TEXT_REFERENCE.sub(lambda match: self._load_text(match[1]), packed)

    def unpack_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._resolve(value) if _has_marker(value) else value
        if isinstance(value, dict):
            return {
                self.unpack_value(key): (
                    item if key in self._skipped_keys else self.unpack_value(item)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.unpack_value(item) for item in value]
        return value

    def unpack_json(self, packed: str) -> Any:
        value = json.loads(packed)
        return self.unpack_value(value) if _has_marker(packed) else value
