"""Serialize YAML that the suite parser reads back to identical values."""

import textwrap
from collections.abc import Iterable
from typing import Any

import yaml

from tui_eval.domain.text import format_one_line
from tui_eval.suite.syntax.tree import parse_scalar

_COMMENT_WIDTH = 118
_UNLIMITED_WIDTH = 1 << 30
# A longer string, such as a document shared by many cases, is written once and then aliased.
_MAX_UNALIASED_LENGTH = 1000


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return not (isinstance(data, str) and len(data) > _MAX_UNALIASED_LENGTH)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:  # noqa: FBT001, FBT002
        """Indent a list under its key, which PyYAML does not do by default."""
        super().increase_indent(flow, indentless=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        # A block scalar that ends in blank lines would absorb the blank lines after it.
        style = '"' if text.endswith("\n\n") or text.isspace() else "|"
    elif "'" in text and text.startswith("{{"):
        style = '"'
    elif not isinstance(parse_scalar(text), str):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(value: Any) -> str:
    return yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=_UNLIMITED_WIDTH,
    )


def format_yaml_comment(lines: Iterable[str]) -> str:
    """Format `lines` as a wrapped YAML comment, replacing characters that could terminate it."""
    comment_lines = []
    for line in lines:
        printable = "".join(
            character if character.isprintable() else " " for character in format_one_line(line)
        )
        parts = textwrap.wrap(
            printable,
            width=_COMMENT_WIDTH,
            subsequent_indent="    " if line.startswith(" ") else "",
            break_long_words=False,
            break_on_hyphens=False,
        )
        comment_lines += [f"# {part}\n" for part in parts]
    return "".join(comment_lines)
