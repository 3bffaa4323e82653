"""The template of the JSON body that is posted to an application's `url`."""

import re
from typing import Any

from tui_eval.domain.text import Json, map_strings, to_string

PLACEHOLDER = re.compile(r"\{\{\s*(prompt|messages|history|system|tools|params)\s*\}\}")


def list_placeholders(body: Json) -> list[str]:
    names: list[str] = []
    map_strings(body, lambda text: names.extend(PLACEHOLDER.findall(text)))
    return names


def render_body(body: Json, values: Json) -> Json:
    """Substitute `values`, which are never parsed and so cannot change the body's structure.

    A string that is one placeholder becomes its JSON value. Any other string stays a string.
    """

    def render_string(text: str) -> Any:
        if match := PLACEHOLDER.fullmatch(text):
            return values[match[1]]
        return PLACEHOLDER.sub(lambda match: to_string(values[match[1]]), text)

    rendered: Json = map_strings(body, render_string)
    return rendered
