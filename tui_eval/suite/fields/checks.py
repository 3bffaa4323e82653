"""Validate a suite's checks against the registry, and resolve the targets of `similar`."""

from dataclasses import replace

from tui_eval.checks.kind import LoadContext
from tui_eval.checks.kinds import similar
from tui_eval.checks.registry import KINDS, list_kinds_with_option
from tui_eval.domain.case import OVERALL_QUALITY, Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.suite.datasets.cells import convert_expected, normalize_number
from tui_eval.suite.document import SuiteDocument
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.syntax.tree import Node


def build_checks(
    check: Json,
    *,
    tools: list[Json],
    schemas: SchemaLoader,
    previous_checks: list[Json],
) -> list[Json]:
    """Validate `check` and return the checks to store. A list value may expand to several."""
    kinds = [KINDS[key] for key in check if key in KINDS]
    if len(kinds) != 1:
        raise InputError(
            f"a check must have exactly one of these keys: {', '.join(KINDS)}. "
            "Start each check on a line of its own, with '- '."
        )
    [kind] = kinds
    for key in check:
        if key != kind.name and kind.name not in (allowed_kinds := list_kinds_with_option(key)):
            raise InputError(
                f"'{key}' is not an option of {kind.name}. "
                f"It works only with {', '.join(allowed_kinds)}."
            )
    context = LoadContext(
        tools=tools,
        suite_directory=schemas.directory,
        load_schema=schemas.load,
        coerce_cells=convert_expected,
        normalize_number=normalize_number,
        previous_checks=previous_checks,
    )
    return kind.validate_and_normalize(check, context)


def needs_reference(check: Json) -> bool:
    return similar.NAME in check and "to" not in check[similar.NAME]


def resolve_similar_targets(
    case: Case, document: SuiteDocument, *, entry: Node, is_added: bool
) -> Case:
    """Default the `to` of each `similar` check to the reference, after edits have been applied.

    Errors are reported at `entry`. `is_added` means that the case comes from the edits file.
    """
    if not similar.list_similar_checks(case):
        return case
    if "embeddings" not in document.config:
        document.problems.add(
            entry,
            "similar needs a model for embeddings. Add one at the top of the suite, such as: "
            "embeddings: openai/text-embedding-3-small",
        )
    if case.reference:
        checks = [_set_default_target(check, case.reference) for check in case.checks]
        return replace(case, checks=checks)
    if not any(map(needs_reference, case.checks)):
        return case
    if not is_added:
        document.problems.add(
            entry,
            f"similar has nothing to compare with, since '{case.id}' has no reference. "
            "Give the case a 'reference', or the check a 'to'.",
        )
        return case
    # A case added from an ask gets its reference later, from one of its replies.
    document.warnings.append(f"'{case.id}' has no reference yet, so similar does not check it.")
    checks = [check for check in case.checks if not needs_reference(check)]
    is_scored = checks or case.rubric or case.schema is not None or case.expected is not None
    return replace(case, checks=checks, rubric=case.rubric if is_scored else (OVERALL_QUALITY,))


def _set_default_target(check: Json, reference: str) -> Json:
    if not needs_reference(check):
        return check
    return {similar.NAME: {"to": reference, **check[similar.NAME]}}
