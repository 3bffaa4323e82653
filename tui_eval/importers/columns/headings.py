"""The table of usual headings for each field of a case or a reply."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple


class UsualHeadings(NamedTuple):
    # The field is inferred from these, in the form that `normalize_heading` returns.
    primary: tuple[str, ...]
    # These apply only if no column has a primary heading.
    fallback: tuple[str, ...] = ()


USUAL_HEADINGS = {
    "prompt": UsualHeadings(
        primary=(
            "prompt",
            "question",
            "query",
            "input",
            "inputs",
            "instruction",
            "turns",
            "user_prompt",
            "user_input",
            "user_message",
            "user_question",
            "user_query",
            "customer_message",
            "customer_question",
            "customer_query",
            "question_text",
        ),
        fallback=(
            "message",
            "text",
            "body",
            "ticket",
            "ticket_text",
            "request",
            "problem",
            "task",
            "inquiry",
            "enquiry",
            "user",
            "sentence",
            "utterance",
        ),
    ),
    "reference": UsualHeadings(
        primary=(
            "reference",
            "ideal",
            "expected",
            "gold",
            "target",
            "ground_truth",
            "reference_answer",
            "ideal_answer",
            "ideal_response",
            "ideal_reply",
            "ideal_output",
            "expected_answer",
            "expected_response",
            "expected_reply",
            "expected_output",
            "gold_answer",
            "golden_answer",
            "correct_answer",
            "good_answer",
            "best_answer",
        ),
        fallback=(
            "answer",
            "answers",
            "response",
            "reply",
            "output",
            "outputs",
            "completion",
            "solution",
        ),
    ),
    "id": UsualHeadings(
        primary=("id", "case_id", "test_id", "question_id", "ticket_id", "custom_id"),
        fallback=(
            "ticket",
            "ticket_no",
            "ticket_number",
            "case",
            "key",
            "uid",
            "uuid",
            "no",
            "nr",
            "number",
            "#",
        ),
    ),
    "group": UsualHeadings(
        primary=("group", "category"),
        fallback=("topic",),
    ),
    "system": UsualHeadings(
        primary=("system", "system_prompt", "system_message"),
    ),
    "tools": UsualHeadings(
        primary=("tools",),
        fallback=("function", "functions"),
    ),
    "messages": UsualHeadings(
        primary=("messages", "conversation", "conversations", "chat", "dialogue", "dialog"),
    ),
    "context": UsualHeadings(
        primary=("retrieval_context", "retrieved_context", "retrieved_contexts"),
        fallback=("context", "contexts", "passage", "passages"),
    ),
    # What an instruction applies to.
    "input": UsualHeadings(primary=("input", "inputs")),
    "choices": UsualHeadings(primary=("choices", "options", "answer_choices", "endings")),
    "label": UsualHeadings(
        primary=(
            "expected_label",
            "gold_label",
            "true_label",
            "expected_intent",
            "expected_class",
            "expected_category",
        ),
        fallback=("label", "label_text", "label_name", "class", "intent", "sentiment"),
    ),
    # Kinds of check.
    "contains_all": UsualHeadings(
        primary=(
            "contains_all",
            "must_contain",
            "must_include",
            "should_contain",
            "expect_contains",
            "expected_contains",
            "expected_answer_contains",
            "expected_keywords",
            "required_keywords",
        ),
    ),
    "contains_any": UsualHeadings(primary=("contains_any", "must_contain_any", "must_include_any")),
    "not_contains": UsualHeadings(
        primary=(
            "not_contains",
            "must_not_contain",
            "must_not_include",
            "should_not_contain",
            "forbidden_keywords",
            "forbidden_words",
        ),
    ),
    "tool_call": UsualHeadings(
        primary=("expected_tool", "expected_tools", "expected_tool_call", "expected_tool_calls"),
        fallback=("required_tool", "required_tools"),
    ),
    "not_tool_call": UsualHeadings(primary=("forbidden_tool", "forbidden_tools")),
    # The fields of a reply. `import` assigns 'output' before 'reference', which shares headings.
    "output": UsualHeadings(
        primary=(
            "output",
            "actual_output",
            "model_output",
            "model_response",
            "model_answer",
            "generated_answer",
            "response",
            "reply",
            "completion",
            "prediction",
        ),
        fallback=("answer", "outputs", "generation", "generated_text"),
    ),
    "model": UsualHeadings(
        primary=("model", "model_name", "model_id"),
        fallback=("generator", "llm"),
    ),
    "grade": UsualHeadings(
        primary=("grade", "human_grade"),
    ),
    "verdicts": UsualHeadings(
        primary=("verdicts", "metrics_data", "metrics_metadata"),
    ),
    "metadata": UsualHeadings(
        primary=("metadata", "additional_metadata"),
    ),
}
CASE_FIELDS = ("prompt", "reference", "id", "group", "system", "tools", "messages")
# The fields for the answer to a multiple-choice question, each with its notation.
CHOICE_FIELDS = {
    f"choice_{notation}": notation for notation in ("label", "text", "index", "number")
}
# The fields whose values a model must not see.
_ANSWER_FIELDS = ("reference", "label", "output", "contains_all", "contains_any", "tool_call")
# Such as answerKey, is_correct and final_answer.
_ANSWER_HEADING = re.compile(r"(is_?)?(answer|correct|expected|gold|label).*|.*(answer|label)s?")
# Two columns that make one prompt.
PAIRED_HEADINGS = (
    ("premise", "hypothesis"),
    *(
        (f"{noun}_{first}", f"{noun}_{second}")
        for noun in ("sentence", "question", "text")
        for first, second in ("12", "ab")
    ),
)

# The fields of `import` that identify a case.
ID_COLUMNS = ("case", "id")
PROMPT_COLUMNS = ("prompt", "messages")
# A file that has one field of each of these three is imported without defaults.
CASE_COLUMNS = (*ID_COLUMNS, *PROMPT_COLUMNS)
MODEL_COLUMNS = ("model",)
OUTPUT_COLUMNS = ("output", "messages", "tool_calls", "transcript")


def normalize_heading(column: str) -> str:
    """Remove bracketed text and punctuation, as in "Question (required):"."""
    without_brackets = re.sub(r"\(.*?\)|\[.*?\]|\{.*?\}", "", column)
    return "_".join(re.findall(r"[^\W_]+", without_brackets)) or column


def has_heading(column: str, headings: Collection[str]) -> bool:
    """Ignores underscores, because the column name of expectedOutput is expectedoutput."""
    name = normalize_heading(column).replace("_", "")
    return any(name == heading.replace("_", "") for heading in headings)


def is_answer_heading(column: str) -> bool:
    return bool(_ANSWER_HEADING.fullmatch(normalize_heading(column))) or any(
        has_heading(column, tier) for field in _ANSWER_FIELDS for tier in USUAL_HEADINGS[field]
    )


def iter_usual_columns(field: str, columns: Collection[str]) -> Iterator[list[str]]:
    """Yield the `columns` with a primary heading of `field`, then those with a fallback, if any."""
    for headings in USUAL_HEADINGS[field]:
        if matches := [column for column in columns if has_heading(column, headings)]:
            yield matches


def count_usual_headings(columns: Collection[str]) -> int:
    """Count the `columns` that have a usual heading of a case's field."""
    headings = [
        heading for field in CASE_FIELDS for tier in USUAL_HEADINGS[field] for heading in tier
    ]
    return sum(has_heading(column, headings) for column in columns)
