"""`FileRow` and column name normalization, shared by all row formats."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import join_truncated

MAX_HEADER_SEARCH_LINES = 30

# Jinja does not parse these as variable names at the start of an expression.
_JINJA_KEYWORDS = ("true", "false", "none", "not", "self")

# Returns how many of a candidate header's column names the caller expects.
ExpectedColumnCounter = Callable[[Collection[str]], int]


class FileRow(NamedTuple):
    line: int
    values: dict[str, Any]
    # False for CSV and workbooks, whose cells are all strings. True for JSON.
    typed: bool
    # The column names as written in the file.
    headings: Collection[str] = ()
    # The names of the workbook's hidden columns.
    hidden_columns: Collection[str] = ()


@lru_cache(maxsize=1024)
def get_column_name(header: str) -> str:
    """Normalize a heading: "The Text" becomes the_text."""
    heading = header.strip().casefold()
    return re.sub(r"[\s-]+", "_", heading)


@lru_cache(maxsize=1024)
def get_template_name(column: str) -> str:
    """Return a valid template identifier for a `column` such as "question?" or "2024"."""
    if column.isidentifier() and column not in _JINJA_KEYWORDS:
        return column
    # Combining accents are valid in an identifier, but symbols such as ² are not.
    sanitized = "".join(
        character if f"a{character}".isidentifier() else "_" for character in column
    )
    name = "_".join(part for part in sanitized.split("_") if part)
    if name.isidentifier() and name not in _JINJA_KEYWORDS:
        return name
    return f"column_{name}"


def reject_duplicate_columns(names: list[str], *, location: str) -> None:
    duplicates = [name for name, count in Counter(names).items() if name and count > 1]
    if duplicates:
        raise InputError(
            f"{location}: the header has {join_truncated(duplicates)} twice. Rename one."
        )
