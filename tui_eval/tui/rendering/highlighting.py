"""Syntax highlighting of JSON and code, and the word diff between two replies."""

import re
import threading
from collections.abc import Iterator
from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String
from pygments.util import ClassNotFound

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Highlight

# In characters.
_MAX_HIGHLIGHT_LENGTH = 50_000
_MAX_DIFF_LENGTH = 30_000

# Pygments compiles a lexer's patterns into its class, which is not thread-safe.
_LEXER_LOCK = threading.Lock()
_FENCED_CODE = re.compile(
    r"^ *```(?P<language>[\w+#-]*)[^\n]*\n(?P<code>.*?)(?:^ *```|\Z)",
    re.DOTALL | re.MULTILINE,
)
_LANGUAGE_PATTERNS = {
    "json": re.compile(r"\s*(\{|\[\s*[\"{\[\d-])"),
    "python": re.compile(r"\s*(def \w+\(|class \w+[:(]|import \w+\n|from \S+ import )"),
}
_WORD_OR_SYMBOL = re.compile(r"\w+|\S")
_TOKEN_STYLES = {
    Name.Tag: TextStyle.CODE_KEY,
    Name.Function: TextStyle.CODE_KEY,
    String: TextStyle.CODE_STRING,
    Number: TextStyle.CODE_NUMBER,
    Keyword: TextStyle.CODE_KEYWORD,
    Comment: TextStyle.DIM,
}


def iter_syntax_highlights(text: str) -> Iterator[Highlight]:
    text = text[:_MAX_HIGHLIGHT_LENGTH]
    blocks = list(_FENCED_CODE.finditer(text)) if "```" in text else []
    if not blocks:
        yield from _highlight_code(text, "", 0)
    for block in blocks:
        yield from _highlight_code(block["code"], block["language"].lower(), block.start("code"))


def _highlight_code(code: str, language: str, offset: int) -> Iterator[Highlight]:
    language = language or guess_language(code)
    lexer = get_lexer(language) if language else None
    if lexer is None:
        return
    for position, token, value in lexer.get_tokens_unprocessed(code):
        style = _get_style(token)
        if style:
            start = offset + position
            yield Highlight(start, start + len(value), style)


def guess_language(code: str) -> str:
    for language, pattern in _LANGUAGE_PATTERNS.items():
        if pattern.match(code):
            return language
    return ""


@cache
def get_lexer(language: str) -> Lexer | None:
    try:
        with _LEXER_LOCK:
            return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@cache
def _get_style(token: tuple[str, ...]) -> TextStyle:
    for token_type, style in _TOKEN_STYLES.items():
        if token[: len(token_type)] == token_type:
            return style
    return TextStyle.PLAIN


@lru_cache(maxsize=16)
def find_differing_words(
    text: str, other: str, *, max_length: int = _MAX_DIFF_LENGTH
) -> list[Highlight]:
    """Return the words and symbols of `text` that `other` lacks, after their common prefix."""
    # Imported lazily, to keep startup fast.
    from rapidfuzz.distance import Indel, Prefix

    common_prefix_length = Prefix.similarity(text, other)
    start = max(0, text.rfind(" ", 0, common_prefix_length))
    end = start + max_length
    words = list(_WORD_OR_SYMBOL.finditer(text, start, end))
    other_words = _WORD_OR_SYMBOL.findall(other, start, end)
    highlights = []
    for edit in Indel.opcodes([word.group() for word in words], other_words):
        if edit.tag == "delete":
            first = words[edit.src_start]
            last = words[edit.src_end - 1]
            highlights.append(Highlight(first.start(), last.end(), TextStyle.DIFFERENCE))
    return highlights
