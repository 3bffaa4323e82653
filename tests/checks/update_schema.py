"""Regenerate the `check` definition in suite.schema.json from the check registry."""

import json
import textwrap

from tests.conftest import ROOT
from tui_eval.checks.json.parsing import find_value_span
from tui_eval.checks.registry import KINDS, list_kinds_with_option

SCHEMA_FILE = ROOT / "tui_eval" / "suite" / "suite.schema.json"


def build_check_definition():
    properties = {}
    for kind in KINDS.values():
        properties[kind.name] = {"description": kind.description, **kind.value_schema}
    for kind in KINDS.values():
        for option in kind.options:
            kind_names = ", ".join(list_kinds_with_option(option.name))
            description = f"For {kind_names}: {option.description}"
            properties[option.name] = {"description": description, **option.value_schema}
    return {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }


def main():
    """Replace only that definition, preserving the formatting of the rest of the file."""
    text = SCHEMA_FILE.read_text(encoding="utf-8")
    start, end = find_value_span(text, ["$defs", "check"])
    definition = json.dumps(build_check_definition(), indent=2, ensure_ascii=False)
    member = textwrap.indent(f'"check": {definition}', prefix="    ").lstrip()
    SCHEMA_FILE.write_text(text[:start] + member + text[end:], encoding="utf-8")


if __name__ == "__main__":
    main()
