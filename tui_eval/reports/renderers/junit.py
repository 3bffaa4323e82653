"""Render JUnit XML, with one test suite per model and one test case per reply."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from tui_eval.domain.case import Case
from tui_eval.domain.grade import GraderKind
from tui_eval.domain.reply import Cause, Status
from tui_eval.domain.suite import Run
from tui_eval.domain.text import escape_control_characters
from tui_eval.reports.replies import Annotation, ReviewedCase, ReviewedReply

_MAX_OUTPUT_CHARACTERS = 10_000
# Maps each count attribute to the tag that it counts.
_COUNTED_TAGS = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}


class _TestResult(NamedTuple):
    tag: str
    cause: str
    message: str


_UNGRADED = _TestResult(tag="skipped", cause="", message="not graded yet")


def render_junit_report(run: Run, cases: Iterable[ReviewedCase]) -> Iterator[str]:
    name = f"{run.suite} ({run.label})" if run.label else run.suite
    root = Element("testsuites", name=escape_control_characters(name))
    suites = {}
    for model in run.model_names:
        suites[model] = SubElement(root, "testsuite", name=escape_control_characters(model))
    for case, entries in cases:
        for entry in entries:
            test = _build_test_element(entry, case=case, run=run)
            suites[entry.reply.model].append(test)

    for element in [root, *suites.values()]:
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    # Jenkins's schema allows `skipped` only on `testsuite`.
    del root.attrib["skipped"]

    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield tostring(root, encoding="unicode")
    yield "\n"


def _build_test_element(entry: ReviewedReply, *, case: Case, run: Run) -> Element:
    reply = entry.reply
    name = case.id
    if run.settings.repeats > 1:
        name += f" (repeat {reply.repeat})"
    seconds = reply.completion.latency_s or 0
    test = Element(
        "testcase",
        name=escape_control_characters(name),
        classname=escape_control_characters(f"{reply.model}.{case.report_row}"),
        time=f"{seconds:.3f}",
    )
    result = _get_test_result(entry, case)
    if result is None:
        return test
    element = SubElement(test, result.tag, message=escape_control_characters(result.message))
    if result.cause:
        element.set("type", escape_control_characters(result.cause))
        if reply.transcript.is_single_call:
            output = reply.completion.display_text[:_MAX_OUTPUT_CHARACTERS]
        else:
            output = reply.transcript.shorten_text(_MAX_OUTPUT_CHARACTERS)
        element.text = escape_control_characters(output)
    return test


def _get_test_result(entry: ReviewedReply, case: Case) -> _TestResult | None:
    outcome = entry.reply.outcome
    details = "; ".join(verdict.detail for verdict in outcome.verdicts if not verdict.passed)
    if outcome.status == Status.ERROR or outcome.cause == Cause.CHECK_CRASHED:
        message = entry.reply.completion.error or details
        return _TestResult("error", cause=outcome.cause or Status.ERROR, message=message)
    if outcome.status == Status.FAIL:
        return _TestResult("failure", cause=outcome.cause or Status.FAIL, message=details)
    if case.rubric:
        return _get_grading_result(entry.annotations)
    return None if outcome.status == Status.PASS else _UNGRADED


def _get_grading_result(annotations: list[Annotation]) -> _TestResult | None:
    """Return a failure for any grade of 0, or a skip if ungraded. Judges' grades are ignored."""
    is_graded = False
    failed_items = []
    for annotation in annotations:
        if annotation.grader.kind != GraderKind.PERSON:
            continue
        if annotation.grade is not None:
            is_graded = True
        for grade in annotation.items:
            if grade and grade.grade == 0 and grade.item not in failed_items:
                failed_items.append(grade.item)
    if failed_items:
        message = f"graded 0: {'; '.join(failed_items)}"
        return _TestResult("failure", cause="graded_0", message=message)
    return None if is_graded else _UNGRADED
