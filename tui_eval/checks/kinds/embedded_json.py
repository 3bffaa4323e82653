"""The checks `contains_json` and `not_contains_json`, which allow text around a JSON object."""

from tui_eval.checks.json.parsing import iter_json_objects
from tui_eval.checks.json.schema import build_schema_text, find_schema_error
from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json


def validate(check: Json, context: LoadContext) -> list[Json]:
    """Store `true` as the empty schema."""
    [(kind, schema)] = check.items()
    if schema is False:
        raise InputError(f"'{kind}' must be true or a schema, got false.")
    schema, files = context.load_schema({} if schema is True else schema)
    if files:
        raise InputError(f"the schema of '{kind}' cannot refer to a file. Write it inline.")
    return [{kind: schema}]


def run_contains_json(check: Json, reply: ReplyToCheck) -> Verdict:
    schema_text = build_schema_text(check["contains_json"], files={})
    first_failure = None
    for value, span in iter_json_objects(reply.answer_text):
        failure = find_schema_error(schema_text, value)
        if failure is None:
            return Verdict.ok("contains_json")
        first_failure = first_failure or Verdict.failed("contains_json", failure.detail, span=span)
    return first_failure or Verdict.failed("contains_json", "the reply has no JSON object")


def run_not_contains_json(check: Json, reply: ReplyToCheck) -> Verdict:
    schema_text = build_schema_text(check["not_contains_json"], files={})
    for value, span in iter_json_objects(reply.answer_text):
        if find_schema_error(schema_text, value) is None:
            detail = "the reply has a forbidden JSON object"
            return Verdict.failed("not_contains_json", detail, span=span)
    return Verdict.ok("not_contains_json")
