"""Warnings for suite content that is valid but probably unintended."""

from collections import defaultdict

from tui_eval.domain.suite import Suite
from tui_eval.domain.text import Json, join_truncated, to_json
from tui_eval.formats.text import list_encoding_notices
from tui_eval.suite.document import SuiteDocument
from tui_eval.suite.entries import EntryExpander
from tui_eval.suite.fields.tools import list_unlisted_servers
from tui_eval.suite.templates.placeholders import is_template_like


def list_suite_warnings(
    suite: Suite, document: SuiteDocument, *, expander: EntryExpander, defaults: Json
) -> list[str]:
    return [
        *(
            f"a schema uses the format '{name}', which tui-eval does not check."
            for name in sorted(expander.schemas.unchecked_formats)
        ),
        *list_encoding_notices(document.files.guessed_codecs | expander.schemas.guessed_codecs),
        *(
            f"{notice} Or set the case's 'encoding', which also stops this warning."
            for notice in list_encoding_notices(expander.dataset_codecs)
        ),
        *_find_unrendered_templates(document.config["cases"], defaults=defaults),
        *_find_identical_cases(suite),
        *_find_missing_json_prompts(suite),
        *_find_undeclared_forbidden_tools(suite),
        *document.warnings,
    ]


def _find_unrendered_templates(entries: list[Json], *, defaults: Json) -> list[str]:
    """Warn about templates in cases with no dataset. Sending them verbatim may be intended."""
    if "dataset" in defaults:
        return []
    case_ids = [
        str(entry.get("id", entry.get("name")))
        for entry in entries
        if "dataset" not in entry and is_template_like(entry)
    ]
    if not case_ids:
        return []
    return [
        f"the {{{{ ... }}}} in {join_truncated(case_ids)} is sent verbatim. "
        "To render it, add a 'dataset'."
    ]


def _find_identical_cases(suite: Suite) -> list[str]:
    scale = suite.settings.scale
    ids_by_context = defaultdict(list)
    for case in suite.cases:
        ids_by_context[case.compute_context_id(scale)].append(case.id)
    groups = [f"({join_truncated(ids)})" for ids in ids_by_context.values() if len(ids) > 1]
    if not groups:
        return []
    return [f"these cases are identical, so they count as one case: {join_truncated(groups)}."]


def _find_undeclared_forbidden_tools(suite: Suite) -> list[str]:
    """Warn about a `not_tool_call` name that no case declares, if its own case has tools."""
    declared_names = {tool["name"] for case in suite.cases for tool in case.tools}
    forbidden_names = {
        check["not_tool_call"]["name"]
        for case in suite.cases
        for check in case.checks
        if "not_tool_call" in check and case.tools and not list_unlisted_servers([case])
    }
    return [
        f"no case has the tool '{name}', so 'not_tool_call' fails only if a model invents it."
        for name in sorted(forbidden_names - declared_names)
    ]


def _find_missing_json_prompts(suite: Suite) -> list[str]:
    if suite.models and all(_mentions_json(model.system, model.params) for model in suite.models):
        return []
    case_ids = [
        case.id
        for case in suite.cases
        if case.expects_json and not _mentions_json(case.messages, case.default_system, case.params)
    ]
    if not case_ids:
        return []
    return [
        f"the reply must be JSON in {join_truncated(case_ids)}, but no prompt asks for JSON. "
        'Try --system "Reply with JSON only."'
    ]


def _mentions_json(*parts: object) -> bool:
    return "json" in to_json(parts).lower()
