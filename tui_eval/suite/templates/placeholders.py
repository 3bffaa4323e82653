"""Detect templates without importing Jinja, and render those in fields that have no row."""

import re
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import to_string

# Narrower than Jinja's syntax, because JSON and code also contain double braces.
_TEMPLATE = re.compile(r"\{\{-?\s*[^\W\d]\w*(?:[\s|.\[][^{}]*)?\}\}|\{%-?\s*(?:if|for|set|raw)\b")


def is_template_like(value: Any) -> bool:
    """Return whether any string in `value` looks like a template."""
    return _TEMPLATE.search(to_string(value)) is not None


def render_without_row(value: Any, *, hint: str) -> Any:
    """Render templates that use no column, such as {% raw %} blocks, and reject others."""
    if not is_template_like(value):
        return value
    from tui_eval.suite.templates.rendering import (
        EMPTY_ROW,
        RAW_HINT,
        TemplateCompiler,
        compile_nested,
    )
    from tui_eval.suite.templates.sandbox import TemplateLimitError

    templates = TemplateCompiler()
    render = compile_nested(value, templates.compile_text)
    if templates.names:
        name = min(templates.names)
        raise InputError(f"{{{{ {name} }}}} cannot be rendered. {hint} {RAW_HINT}")
    try:
        return render(EMPTY_ROW)
    except TemplateLimitError as error:
        raise InputError(str(error)) from None
    except Exception as error:
        # A template can apply any filter to any value, so it can raise any exception.
        raise InputError(f"a template failed: {error}. {RAW_HINT}") from None
