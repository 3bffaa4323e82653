"""Shorten model names so that they stay distinguishable."""

import re
from collections.abc import Sequence
from itertools import takewhile

from rich.cells import set_cell_size

from tui_eval.domain.text import format_one_line
from tui_eval.tui.rendering.lines import measure_text

# A word with the separators after it.
_TOKEN = re.compile(r"[^-/:_ ]+[-/:_ ]*|[-/:_ ]+")


def shorten_names(names: Sequence[str], width: int) -> list[str]:
    """Fit `names` to `width`: drop the words that all start with, then each name's middle."""
    texts = [format_one_line(name) for name in names]
    if (prefix := find_common_prefix(texts)) and max(map(measure_text, texts)) > width:
        texts = [f"…{text.removeprefix(prefix)}" for text in texts]
    return [elide_middle(text, width) for text in texts]


def find_common_prefix(names: Sequence[str]) -> str:
    """Return the whole words that several `names` all start with, never their last word."""
    if len(names) < 2:
        return ""
    columns = zip(*(_TOKEN.findall(name)[:-1] for name in names), strict=False)
    return "".join(tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, columns))


def elide_middle(text: str, width: int) -> str:
    text = format_one_line(text)
    if measure_text(text) <= width:
        return text
    end_width = max(0, width - 1) // 2
    start = set_cell_size(text, max(0, width - 1 - end_width)).rstrip()
    end = set_cell_size(text[::-1], end_width).rstrip()[::-1]
    return f"{start}…{end}"
