"""Normalize Unicode variants and markup, so that text checks match the rendered text."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

_CURLY_APOSTROPHE = "’"
# Replaces each markup character, which preserves offsets. `_normalize` removes it.
_PADDING = "\N{WORD JOINER}"
_SPACE_VARIANTS = "\xa0\u2007\u2009\u200a\u202f"
_HYPHEN_VARIANTS = "\u2010\u2011"
_ZERO_WIDTH = f"\xad\u200b\ufeff{_PADDING}"
_REPLACEMENTS = {
    **dict.fromkeys(_SPACE_VARIANTS, " "),
    **dict.fromkeys(_HYPHEN_VARIANTS, "-"),
    **dict.fromkeys(_ZERO_WIDTH, ""),
}
_VARIANT_CHARACTERS = "".join(_REPLACEMENTS)

_JSON_STRING = re.compile(r'(?:\A|[{\[,:])\s*+"(?:[^"\\\n]|\\.)*+"')
_JSON_ESCAPE = re.compile(
    r"""\\\\ | \\["/] | \\u[dD][89abAB][0-9a-fA-F]{2} \\u[dD][c-fC-F][0-9a-fA-F]{2}
    | \\u[0-9a-fA-F]{4}""",
    re.VERBOSE,
)
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_*`#$])")
_CODE_BLOCK = r"```(?s:.*?)(?:```|\Z)"
_CODE = rf"{_CODE_BLOCK}|`[^`\n]++`"
# Stricter than CommonMark, which also finds emphasis in 2*3*4 and __init__.
_ASTERISK_EMPHASIS = re.compile(
    rf"""{_CODE} | (?<![A-Za-z0-9)\]*\\/]) (?P<marker>\*{{1,3}}) (?!\s)
    (?P<content>[^*\n]++) (?<![\s\\(]) (?P=marker) (?!\d)""",
    re.VERBOSE,
)
_UNDERSCORE_EMPHASIS = re.compile(
    rf"""{_CODE} | (?<![\w\\]) (?!__[a-z]+__) (?P<marker>_{{1,3}}) (?!\s)
    (?P<content>[^_\n]++) (?<![\s\\]) (?P=marker) (?!\w)""",
    re.VERBOSE,
)
_INLINE_CODE = re.compile(rf"{_CODE_BLOCK}|(?P<marker>`)(?P<content>[^`\n]++)`")
# The second pass for asterisks removes the outer pair of nested emphasis.
_MARKUP_PASSES = (
    ("*", _ASTERISK_EMPHASIS),
    ("*", _ASTERISK_EMPHASIS),
    ("_", _UNDERSCORE_EMPHASIS),
    ("`", _INLINE_CODE),
)


@dataclass(kw_only=True, slots=True)
class TextMatcher:
    """Matches `expected` against a text, both verbatim and with its markup removed.

    Markup in `expected` is not removed, so its asterisks must also occur in the text.
    """

    expected: str
    match_case: bool
    keep_space: bool

    def equals(self, text: str) -> bool:
        search_text = self._normalize_and_strip(self.expected)
        return any(
            self._normalize_and_strip(form) == search_text for form in self._iter_forms(text)
        )

    def occurs_in(self, text: str) -> bool:
        search_text = self._normalize_and_strip(self.expected)
        return any(search_text in self._normalize(form) for form in self._iter_forms(text))

    def find_span(self, text: str) -> tuple[int, int] | None:
        """Return the offsets of the first match in the original `text`."""
        search_text = self._normalize_and_strip(self.expected)
        for form in self._iter_forms(text):
            start = self._normalize(form).find(search_text)
            if start >= 0:
                end = start + len(search_text)
                return self._to_original_offset(form, start), self._to_original_offset(form, end)
        return None

    def _to_original_offset(self, text: str, offset: int) -> int:
        """Return the length of the longest prefix that normalizes to at most `offset`."""
        lengths = range(1, len(text) + 1)
        return bisect_right(lengths, offset, key=lambda end: len(self._normalize(text[:end])))

    def _targets_variant_character(self) -> bool:
        """Return whether `expected` has only variant characters, which then must match exactly."""
        return bool(self.expected.strip(" ")) and not self.expected.strip(_VARIANT_CHARACTERS + " ")

    def _iter_forms(self, text: str) -> Iterator[str]:
        yield text
        if not self._targets_variant_character():
            rendered = _mask_markup(text)
            if rendered != text:
                yield rendered

    def _normalize_and_strip(self, text: str) -> str:
        text = self._normalize(text)
        return text if self.keep_space else text.strip()

    def _normalize(self, text: str) -> str:
        if not text.isascii():
            if not self._targets_variant_character():
                for variant, replacement in _REPLACEMENTS.items():
                    text = text.replace(variant, replacement)
            # Users type can't and models write can’t. A curly apostrophe in `expected` is exact.
            if _CURLY_APOSTROPHE not in self.expected:
                text = text.replace(_CURLY_APOSTROPHE, "'")
            text = unicodedata.normalize("NFC", text)
        return text if self.match_case else text.casefold()


def _mask_markup(text: str) -> str:
    """Decode JSON escapes and mask inline Markdown. The result has the same length as `text`."""
    if "\\" in text:
        text = _JSON_STRING.sub(lambda string: _JSON_ESCAPE.sub(_decode_escape, string[0]), text)
    for marker, pattern in _MARKUP_PASSES:
        if marker in text:
            text = pattern.sub(_mask_markers, text)
    return _MARKDOWN_ESCAPE.sub(_PADDING, text)


def _decode_escape(escape: re.Match[str]) -> str:
    character: str = json.loads(f'"{escape[0]}"')
    return character.ljust(len(escape[0]), _PADDING)


def _mask_markers(match: re.Match[str]) -> str:
    if match["marker"] is None:
        return match[0]
    padding = _PADDING * len(match["marker"])
    return padding + match["content"] + padding
