"""Compile a search query into a pattern. Lists and panes share it, so their matches agree."""

import re
import unicodedata

_MARKUP = re.compile("[*`]")
_TOKEN = re.compile(r"\w+|\s+|.")
_SPACES = r"\s+"
# Markdown rendering hides these markers, so a query omits them. An asterisk inside a word is
# displayed, so 23 does not match 2*3.
_HIDDEN_BETWEEN_WORDS = "[*`]{0,5}"
_HIDDEN_IN_A_WORD = "`{0,2}"


def tokenize_query(query: str) -> list[str]:
    """Split `query` into words, whitespace runs and single symbols."""
    return _TOKEN.findall(query.strip())


def decompose_character(character: str) -> str:
    """Return `text` with combining accents decomposed."""
    return unicodedata.normalize("NFD", character)


def compile_query(query: str) -> re.Pattern[str] | None:
    """Compile a pattern that ignores case and the type of whitespace.

    Return None for a blank query.
    """
    between_words = _HIDDEN_BETWEEN_WORDS
    in_a_word = _HIDDEN_IN_A_WORD
    if _MARKUP.search(query):
        between_words = ""
        in_a_word = ""
    parts = []
    for token in tokenize_query(query):
        if token.isspace():
            parts.append(_SPACES)
        else:
            characters = map(_build_either_form_pattern, token)
            parts.append(in_a_word.join(characters))
    if not parts:
        return None
    return re.compile(between_words.join(parts), re.IGNORECASE)


def _build_either_form_pattern(character: str) -> str:
    other_form = decompose_character(character)
    if other_form == character:
        return re.escape(character)
    return f"(?:{character}|{re.escape(other_form)})"
