"""Select the errors to report for a failed `anyOf` or `oneOf`, from the intended branch.

A tag is a key whose value distinguishes the branches, such as `"kind": "circle"`.
"""

from collections import defaultdict
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import best_match

from tui_eval.domain.text import Json

BranchErrors = list[ValidationError]
# The object key or array index of a tag.
TagKey = str | int


def find_relevant_errors(error: ValidationError) -> list[ValidationError]:
    """Return the most relevant branch errors of a union, or `[error]` for any other keyword."""
    if error.validator not in ("anyOf", "oneOf"):
        return [error]
    branches = _group_errors_by_branch(error)
    if not branches:
        return [error]

    type_errors = []
    type_matching_branches = []
    for branch in branches:
        type_error = _find_type_error(branch)
        if type_error:
            type_errors.append(type_error)
        else:
            type_matching_branches.append(branch)
    if not type_matching_branches:
        return [_merge_errors(type_errors, keyword="type")]
    return _select_errors_by_tag(error, type_matching_branches)


def _select_errors_by_tag(
    union: ValidationError, branches: list[BranchErrors]
) -> list[ValidationError]:
    selected = _select_by_discriminator(union, branches) or branches
    if len(selected) > 1:
        tag = _find_tag(union, selected)
        selected = [branch for branch in selected if tag not in _find_enum_errors(branch)]
        if tag is not None and not selected:
            tag_errors = [_find_enum_errors(branch)[tag] for branch in branches]
            return [_merge_errors(tag_errors, keyword="enum")]

    errors = _find_shared_errors(selected)
    if not errors and len(selected) < len(branches):
        errors = min(selected, key=len)
    if not errors:
        return [best_match([union])]
    # Recurse, because each error may be a nested union.
    relevant = []
    for error in errors:
        relevant += find_relevant_errors(error)
    return relevant


def _group_errors_by_branch(union: ValidationError) -> list[BranchErrors]:
    by_index = defaultdict(list)
    for error in union.context:
        # A `false` branch has no schema path and is never the intended one.
        if error.relative_schema_path:
            by_index[_get_branch_index(error)].append(error)
    return list(by_index.values())


def _get_branch_index(error: ValidationError) -> str | int:
    return error.relative_schema_path[0]


def _find_type_error(branch: BranchErrors) -> ValidationError | None:
    """Return the branch's `type` error on the instance itself, if any."""
    for error in branch:
        if error.validator == "type" and not error.relative_path:
            return error
    return None


def _find_enum_errors(branch: BranchErrors) -> dict[TagKey, ValidationError]:
    """Return the branch's `enum` and `const` errors on direct members, by key."""
    return {
        error.relative_path[0]: error
        for error in branch
        if error.validator in ("const", "enum") and len(error.relative_path) == 1
    }


def _get_discriminator(union: ValidationError) -> Json:
    """Return OpenAPI's `discriminator`, or {} if it is malformed, which no draft checks."""
    schema: Any = union.schema
    discriminator = schema.get("discriminator")
    if isinstance(discriminator, dict) and isinstance(discriminator.get("propertyName"), str):
        return discriminator
    return {}


def _select_by_discriminator(
    union: ValidationError,
    branches: list[BranchErrors],
) -> list[BranchErrors]:
    """Return the branch whose `$ref` the discriminator maps the tag value to, or an empty list."""
    discriminator = _get_discriminator(union)
    mapping = discriminator.get("mapping")
    value = union.instance
    if not isinstance(mapping, dict) or not isinstance(value, dict):
        return []
    tag_value = value.get(discriminator["propertyName"])
    mapped_schema = {"$ref": mapping.get(str(tag_value))}
    branch_schemas: Any = union.validator_value
    for branch in branches:
        index = _get_branch_index(branch[0])
        if branch_schemas[index] == mapped_schema:
            return [branch]
    return []


def _find_tag(union: ValidationError, branches: list[BranchErrors]) -> TagKey | None:
    """Return the key that distinguishes `branches`, if any branch rejects its value."""
    discriminator = _get_discriminator(union)
    if discriminator:
        return str(discriminator["propertyName"])

    # By key, the allowed values of each branch that rejects the key's value.
    allowed_by_key = defaultdict(list)
    for branch in branches:
        for key, error in _find_enum_errors(branch).items():
            allowed_by_key[key].append(_list_allowed_values(error))
    value: Any = union.instance

    def get_tag_rank(key: TagKey) -> tuple[bool, bool, int]:
        allowed = allowed_by_key[key]
        # A key with the same allowed values in every branch does not distinguish them.
        is_same_in_all = allowed.count(allowed[0]) == len(branches)
        # A tag usually has a single allowed value per branch, and is the first key.
        has_choices = all(len(values) > 1 for values in allowed)
        position = key if isinstance(key, int) else list(value).index(key)
        return is_same_in_all, has_choices, position

    return min(allowed_by_key, key=get_tag_rank, default=None)


def _find_shared_errors(branches: list[BranchErrors]) -> list[ValidationError]:
    """Return the errors common to all `branches`, such as a missing tag."""
    shared, *other_branches = branches
    for branch in other_branches:
        reported = {_get_error_key(error) for error in branch}
        shared = [error for error in shared if _get_error_key(error) in reported]
    return shared


def _get_error_key(error: ValidationError) -> tuple[str, str]:
    return error.json_path, error.message


def _list_allowed_values(error: ValidationError) -> list[Any]:
    rule = error.validator_value
    if isinstance(rule, list) and error.validator != "const":
        return rule
    return [rule]


def _merge_errors(errors: list[ValidationError], keyword: Any) -> ValidationError:
    """Merge `errors` into one that lists every type or value that the branches allow."""
    allowed: list[Any] = []
    for error in errors:
        allowed += [value for value in _list_allowed_values(error) if value not in allowed]
    first = errors[0]
    return ValidationError(
        first.message,
        validator=keyword,
        validator_value=allowed,
        path=first.absolute_path,
        instance=first.instance,
        schema=first.schema,
    )
