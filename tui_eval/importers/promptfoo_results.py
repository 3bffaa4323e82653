"""Convert promptfoo's results JSON to reply rows, keeping each reply's pass or fail status.

The exception is `llm-rubric`, whose texts become rubric items for a person to grade.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tui_eval.domain.case import OVERALL_QUALITY
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Cause, Status
from tui_eval.domain.text import Json, compute_hash, to_string
from tui_eval.formats.columns import FileRow
from tui_eval.formats.rows import iter_json_items
from tui_eval.formats.text import open_text

_VARIABLE_PATTERN = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# Assertion types.
_RUBRIC_TYPE = "llm-rubric"
_HUMAN_RATING_TYPE = "human"
# promptfoo's `failureReason` for an error other than a failed assertion.
_INTERNAL_ERROR_REASON = 2


@dataclass(kw_only=True)
class _PromptfooTest:
    case_id: str
    rubric: list[str]
    # The rendered prompts, by template.
    prompts: dict[str, str] = field(default_factory=dict)
    has_human_ratings: bool = False

    def build_items(self) -> list[Json]:
        """Return the rubric. A human rating covers the whole reply, and grades the last item."""
        items: list[Json] = [{"text": text} for text in self.rubric]
        if self.has_human_ratings and len(items) != 1:
            items.append({"text": OVERALL_QUALITY.text, "critical": bool(items)})
        return items


class _PromptfooColumn(NamedTuple):
    position: int
    provider: str
    template: str


def iter_promptfoo_rows(path: Path, encoding: str | None) -> Iterator[FileRow]:
    """Read the file twice, because a row depends on its test's other results."""
    table = _PromptfooTable()
    line = 1
    try:
        for line, result in _iter_results(path, encoding):  # noqa: B007 (an error names its line)
            table.add_result(result)
        for line, result in _iter_results(path, encoding):
            yield FileRow(line=line, values=table.build_row(result), typed=True)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}:{line}: this is not a result as `promptfoo eval -o` writes it ({error})."
        ) from None


def _iter_results(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding=encoding) as file:
        yield from iter_json_items(path, file, "results.results.item")


class _PromptfooTable:
    """The file's tests and columns. Call `add_result` for every result before `build_row`."""

    def __init__(self) -> None:
        self._tests: dict[str, _PromptfooTest] = {}
        self._name_counts = Counter[str]()
        self._seen_columns: dict[_PromptfooColumn, None] = {}

    def add_result(self, result: Json) -> None:
        test_id = _compute_test_id(result)
        if test_id not in self._tests:
            self._tests[test_id] = _PromptfooTest(
                case_id=self._allocate_case_id(result), rubric=_build_rubric(result)
            )
        test = self._tests[test_id]
        column = _get_column(result)
        self._seen_columns[column] = None
        known_prompt = test.prompts.get(column.template, "")
        test.prompts[column.template] = result["prompt"]["raw"] or known_prompt
        if _read_rating(result) is not None:
            test.has_human_ratings = True

    def build_row(self, result: Json) -> Json:
        test = self._tests[_compute_test_id(result)]
        return {
            "case": test.case_id,
            "model": self._model_names[_get_column(result)],
            "prompt": self._build_prompt(test),
            **_build_reply_columns(result),
            **_build_annotation_columns(result, test),
        }

    def _allocate_case_id(self, result: Json) -> str:
        description = result["testCase"].get("description")
        name = str(description or f"test-{len(self._tests) + 1}")
        self._name_counts[name] += 1
        count = self._name_counts[name]
        return name if count == 1 else f"{name} ({count})"

    @cached_property
    def _columns(self) -> list[_PromptfooColumn]:
        return sorted(self._seen_columns, key=lambda column: column.position)

    @cached_property
    def _templates(self) -> list[str]:
        return list(dict.fromkeys(column.template for column in self._columns))

    @cached_property
    def _model_names(self) -> dict[_PromptfooColumn, str]:
        """The model name of each column, which is unique even if a provider is listed twice."""
        listing_counts = Counter((column.provider, column.template) for column in self._columns)
        names = {}
        for column in self._columns:
            name = column.provider
            if len(self._templates) > 1:
                number = self._templates.index(column.template) + 1
                name += f" (prompt {number})"
            if listing_counts[column.provider, column.template] > 1:
                name += f" (column {column.position + 1})"
            names[column] = name
        return names

    def _build_prompt(self, test: _PromptfooTest) -> str:
        if len(self._templates) == 1:
            return test.prompts[self._templates[0]]
        prompts = []
        for number, template in enumerate(self._templates, start=1):
            if template in test.prompts:
                prompts.append(f"Prompt {number}: {test.prompts[template]}")
        return "\n\n".join(prompts)


# A result's test and column


def _compute_test_id(result: Json) -> str:
    """Return a hash that is the same for every repeat of a test, unlike its index."""
    test_case = result["testCase"]
    return compute_hash(result.get("vars"), test_case.get("description"), test_case.get("assert"))


def _get_column(result: Json) -> _PromptfooColumn:
    provider = result["provider"]
    return _PromptfooColumn(
        position=result["promptIdx"],
        provider=provider.get("label") or provider["id"],
        template=result["prompt"]["label"],
    )


def _build_rubric(result: Json) -> list[str]:
    variables = result.get("vars") or {}

    def substitute_variable(placeholder: re.Match[str]) -> str:
        return to_string(variables.get(placeholder[1], placeholder[0]))

    templates = _iter_rubric_templates(result["testCase"])
    texts = [_VARIABLE_PATTERN.sub(substitute_variable, template) for template in templates]
    return list(dict.fromkeys(texts))


def _iter_rubric_templates(parent: Json) -> Iterator[str]:
    """Yield the `llm-rubric` values of a test or an assertion set, recursively."""
    for assertion in parent.get("assert") or []:
        if assertion.get("type") == _RUBRIC_TYPE and assertion.get("value"):
            yield to_string(assertion["value"])
        yield from _iter_rubric_templates(assertion)


# A result's reply


def _get_response(result: Json) -> Json:
    return result.get("response") or {}


def _has_call_failed(result: Json) -> bool:
    response = _get_response(result)
    return bool(response.get("error")) or response.get("output") is None


def _build_reply_columns(result: Json) -> Json:
    response = _get_response(result)
    if _has_call_failed(result):
        return {"status": Status.ERROR, "error": response.get("error") or result.get("error")}
    usage = response.get("tokenUsage") or {}
    latency_ms = None if response.get("cached") else result.get("latencyMs")
    return {
        "output": response["output"],
        "finish_reason": response.get("finishReason"),
        **_build_outcome_columns(result),
        "latency_s": latency_ms and latency_ms / 1000,
        "input_tokens": usage.get("prompt"),
        "output_tokens": usage.get("completion"),
        # promptfoo writes 0 for an unknown price.
        "cost_usd": result.get("cost") or None,
    }


def _build_annotation_columns(result: Json, test: _PromptfooTest) -> Json:
    items = test.build_items()
    human_rating = _read_rating(result) or {}
    if human_rating and not _has_call_failed(result):
        items[-1]["grade"] = 2 if human_rating["pass"] else 0
    return {
        "items": items or None,
        "note": _get_grading(result).get("comment") or human_rating.get("comment"),
    }


# A result's assertion results, which promptfoo calls components


def _get_grading(result: Json) -> Json:
    return result.get("gradingResult") or {}


def _list_components(grading: Json) -> list[Json]:
    return grading.get("componentResults") or []


def _get_assertion_type(component: Json) -> str | None:
    """Return None for an assertion set."""
    assertion = component.get("assertion") or {}
    return assertion.get("type")


def _find_components(result: Json, assertion_type: str) -> Iterator[Json]:
    for component in _list_components(_get_grading(result)):
        if _get_assertion_type(component) == assertion_type:
            yield component


def _read_rating(result: Json) -> Json | None:
    return next(_find_components(result, _HUMAN_RATING_TYPE), None)


def _build_verdict(check: str, *, passed: bool | None, detail: str | None) -> Json:
    cause: str | None = None
    if passed is None:
        cause = Cause.CHECK_CRASHED
    elif not passed:
        cause = check
    return {"check": check, "passed": passed, "cause": cause, "detail": detail}


def _iter_verdicts(grading: Json) -> Iterator[Json]:
    """Yield a verdict per assertion, or a single one for a set that passed.

    promptfoo lists a set's members again after it, and those duplicates are skipped.
    """
    duplicate_components: list[Json] = []
    for component in _list_components(grading):
        if component in duplicate_components:
            duplicate_components.remove(component)
            continue
        duplicate_components = list(_list_components(component))
        check = _get_assertion_type(component)
        reason = component.get("reason")
        if check is None:
            members = list(_iter_verdicts(component))
            if not component["pass"]:
                yield from members
            elif members:
                yield _build_verdict("assert-set", passed=True, detail=reason)
        elif check not in (_RUBRIC_TYPE, _HUMAN_RATING_TYPE):
            yield _build_verdict(check, passed=bool(component["pass"]), detail=reason)


def _build_outcome_columns(result: Json) -> Json:
    grading = _get_grading(result)
    verdicts = list(_iter_verdicts(grading))
    human_rating = _read_rating(result)
    if result.get("failureReason") == _INTERNAL_ERROR_REASON and not human_rating:
        verdicts.append(_build_verdict("promptfoo", passed=None, detail=result.get("error")))
        return {"status": Status.UNCHECKED, "cause": Cause.CHECK_CRASHED, "verdicts": verdicts}

    failed = [verdict for verdict in verdicts if not verdict["passed"]]
    succeeded = result.get("success", not failed)
    # If only a human rating or a rubric failed the reply, its grade decides the score.
    rubrics = _find_components(result, _RUBRIC_TYPE)
    if not (succeeded or failed or human_rating) and all(rubric["pass"] for rubric in rubrics):
        reason = grading.get("reason") or result.get("error")
        failed = [_build_verdict("threshold", passed=False, detail=reason)]
        verdicts += failed
    if failed and not succeeded:
        return {"status": Status.FAIL, "cause": failed[0]["cause"], "verdicts": verdicts}
    status = Status.PASS if verdicts else Status.UNCHECKED
    return {"status": status, "verdicts": verdicts}
