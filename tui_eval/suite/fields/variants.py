"""Build a suite's variants, and apply their templates to its cases."""

from collections.abc import Sequence

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import Model, Variant
from tui_eval.domain.text import Json
from tui_eval.suite.document import SuiteDocument
from tui_eval.suite.edits.fingerprints import CaseAndRow
from tui_eval.suite.fields.params import find_file_param_error
from tui_eval.suite.templates.placeholders import render_without_row


def build_variants(document: SuiteDocument, *, requested: list[str]) -> tuple[Variant, ...]:
    """Return the variants in `requested` (--variant), or all variants if it is empty."""
    entries = document.config.get("variants") or {}
    for name in requested:
        if name not in entries:
            hint = format_suggestion(name, entries)
            raise InputError(f"--variant: the suite has no variant '{name}'. {hint}")
    variants = []
    for name, fields in entries.items():
        is_requested = not requested or name in requested
        if is_requested and not document.is_invalid("variants", name):
            variants.append(_build_variant(document, name, fields or {}))
    return tuple(variants)


def _build_variant(document: SuiteDocument, name: str, fields: Json) -> Variant:
    if not name.strip():
        document.report_error("a variant needs a name.", "variants", name)
    params = {}
    try:
        params = render_without_row(
            fields.get("params", {}), hint="Only a variant's 'system' and 'prompt' are templates."
        )
    except InputError as error:
        document.report_error(f"in a variant's 'params', {error}", "variants", name, "params")
    if error_message := find_file_param_error(params):
        document.report_error(error_message, "variants", name, "params")
    templates: Json = {key: fields[key] for key in ("system", "prompt") if key in fields}
    return Variant(name=name, templates=templates, params=params)


def render_variants(
    cases: Sequence[CaseAndRow],
    *,
    variants: Sequence[Variant],
    models: Sequence[Model],
    check_columns: bool = True,
) -> list[Case]:
    """Return `cases` with their rendered variant texts, or raise InvalidFieldError.

    With `check_columns`, every optional column of a template must occur in some row.
    """
    if not any(variant.templates for variant in variants):
        return [case for case, _ in cases]
    # Imported lazily: Jinja is slow to import, and most suites have no variants.
    from tui_eval.suite.templates.variants import render_cases

    return render_cases(cases, variants, models, check_columns=check_columns)
