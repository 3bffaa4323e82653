"""Record edits in a suite's STEM.edits.yaml. The suite file is never modified.

An edit is written only if the suite loads with it applied.
"""

import fcntl
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import RunOptions
from tui_eval.domain.text import Json, format_count, format_one_line
from tui_eval.formats.atomic_write import replace_file
from tui_eval.suite.case_ids import IdGenerator
from tui_eval.suite.edits.cases import EditedCases
from tui_eval.suite.edits.file import Edit, EditKind, get_edits_path, read_edits, serialize_edits
from tui_eval.suite.loader import LoadedSuite, load_suite

_MAX_QUESTION_LENGTH = 80
_DEFAULT_OPTIONS = RunOptions()
_NOUNS = {
    EditKind.ADDED: "added case",
    EditKind.REFERENCES: "kept reference",
    EditKind.DROPPED: "dropped case",
    EditKind.RUBRIC_ITEMS: "rubric item",
}


@dataclass(frozen=True, kw_only=True)
class RecordedEdit:
    """The information needed to undo an edit."""

    edit: Edit
    # The earlier reference edit that `edit` replaced.
    replaced: Edit | None = None


class Recording(NamedTuple):
    recorded: RecordedEdit
    # The suite with the edit applied.
    loaded: LoadedSuite


def add_case(suite_path: Path, case: Json, *, options: RunOptions = _DEFAULT_OPTIONS) -> Recording:
    """Add `case`, which has `prompt` or `messages`. Its id is the recorded `edit.case_id`."""
    with _lock_edits_file(suite_path):
        fields = {"id": IdGenerator().generate_id(case), **case}
        added = RecordedEdit(edit=Edit(kind=EditKind.ADDED, fields=fields))
        text = _serialize_with_edit(suite_path, added)
        try:
            loaded = load_suite(suite_path, options, edits_text=text)
        except InputError as error:
            # This raises any error that the suite has without the new case.
            origins = load_suite(suite_path, options).origins
            if "id" not in case and fields["id"] in origins:
                raise InputError(f"the suite already has this case, as '{fields['id']}'.") from None
            raise _strip_edit_locations(error, suite_path) from None
        return _save_edits(suite_path, text, recorded=added, loaded=loaded)


def keep_reference(
    suite_path: Path,
    case: Case,
    *,
    reference: str,
    options: RunOptions = _DEFAULT_OPTIONS,
) -> Recording:
    """Record `reference` for `case`, which is the version that was displayed to the user."""

    def build_edit(edited: EditedCases) -> RecordedEdit:
        fields = _build_case_identity(case, edited)
        fields["reference"] = reference
        original_reference = edited.original_cases[case.id].reference
        if original_reference:
            fields["replaces"] = original_reference
        edit = Edit(kind=EditKind.REFERENCES, fields=fields)
        return RecordedEdit(edit=edit, replaced=edited.references.get(case.id))

    return _record_edit(suite_path, build_edit, options=options)


def drop_case(
    suite_path: Path,
    case: Case,
    *,
    reason: str,
    options: RunOptions = _DEFAULT_OPTIONS,
) -> Recording:
    def build_edit(edited: EditedCases) -> RecordedEdit:
        if case.id in edited.drops:
            raise InputError(f"'{case.id}' has already been dropped.")
        fields = _build_case_identity(case, edited) | {"reason": reason}
        return RecordedEdit(edit=Edit(kind=EditKind.DROPPED, fields=fields))

    return _record_edit(suite_path, build_edit, options=options)


def add_rubric_item(
    suite_path: Path, text: str, *, tag: str, options: RunOptions = _DEFAULT_OPTIONS
) -> Recording:
    """Add the item `text` to every case. `tag` records the failure mode that it came from."""

    def build_edit(edited: EditedCases) -> RecordedEdit:
        rubrics = [case.rubric for case in edited.original_cases.values()]
        if all(any(item.text == text for item in rubric) for rubric in rubrics):
            raise InputError(f"every case already has the rubric item '{text}'.")
        edit = Edit(kind=EditKind.RUBRIC_ITEMS, fields={"text": text, "tag": tag})
        return RecordedEdit(edit=edit)

    return _record_edit(suite_path, build_edit, options=options)


def undo_edit(suite_path: Path, recorded: RecordedEdit) -> None:
    """Remove `recorded` without loading the suite, which that edit may have made invalid."""
    path = get_edits_path(suite_path)
    with _lock_edits_file(suite_path):
        edits = list_edits(suite_path)
        if recorded.edit not in edits:
            raise InputError(f"that edit is no longer in {path}.")
        edits.remove(recorded.edit)
        if recorded.replaced:
            edits.append(recorded.replaced)
        if edits:
            replace_file(path, [serialize_edits(edits, suite_path=suite_path)])
            return
        try:
            path.unlink()
        except OSError as error:
            raise InputError(f"cannot remove {path}: {error.strerror}.") from None


def list_edits(suite_path: Path) -> list[Edit]:
    return [edit for edit, _ in read_edits(suite_path)]


def describe_edits(edits: Sequence[Edit]) -> str:
    """Return the counts by kind, such as "1 added case, 2 dropped cases"."""
    counts = Counter(edit.kind for edit in edits)
    return ", ".join(format_count(counts[kind], _NOUNS[kind]) for kind in EditKind if counts[kind])


def _build_case_identity(case: Case, edited: EditedCases) -> Json:
    """Return the fields that identify `case` in an edit."""
    current_case = edited.original_cases.get(case.id)
    if current_case is None or current_case.messages != case.messages:
        raise InputError(
            f"'{case.id}' has changed in the suite since this run. "
            'First press Ctrl+P and choose "apply".'
        )
    return {
        "case": case.id,
        "question": format_one_line(case.question, limit=_MAX_QUESTION_LENGTH),
        "fingerprint": edited.fingerprints.get_fingerprint(case.id),
    }


def _record_edit(
    suite_path: Path, build_edit: Callable[[EditedCases], RecordedEdit], *, options: RunOptions
) -> Recording:
    recorded = None
    text = ""

    def amend_edits(edited: EditedCases) -> str:
        nonlocal recorded, text
        recorded = build_edit(edited)
        text = _serialize_with_edit(suite_path, recorded)
        return text

    with _lock_edits_file(suite_path):
        try:
            loaded = load_suite(suite_path, options, amend_edits=amend_edits)
        except InputError as error:
            if recorded is None:
                raise
            raise _strip_edit_locations(error, suite_path) from None
        assert recorded is not None
        return _save_edits(suite_path, text, recorded=recorded, loaded=loaded)


def _serialize_with_edit(suite_path: Path, recorded: RecordedEdit) -> str:
    edits = [other for other in list_edits(suite_path) if other != recorded.replaced]
    return serialize_edits([*edits, recorded.edit], suite_path=suite_path)


def _strip_edit_locations(error: InputError, suite_path: Path) -> InputError:
    """Remove locations in the edits file, for a version of it that was never written."""
    location_pattern = rf"^{re.escape(str(get_edits_path(suite_path)))}:\d+: "
    return InputError(re.sub(location_pattern, "", str(error), flags=re.MULTILINE))


def _save_edits(
    suite_path: Path, text: str, *, recorded: RecordedEdit, loaded: LoadedSuite
) -> Recording:
    replace_file(get_edits_path(suite_path), [text])
    reloaded_edits = [edit for edit in loaded.edits if edit.kind is recorded.edit.kind]
    return Recording(replace(recorded, edit=reloaded_edits[-1]), loaded)


@contextmanager
def _lock_edits_file(suite_path: Path) -> Iterator[None]:
    """Hold an exclusive lock, so that concurrent processes do not overwrite each other's edits."""
    with ExitStack() as exit_stack:
        # The loader reports a missing suite, and some file systems do not support locks.
        with suppress(OSError):
            file = exit_stack.enter_context(suite_path.open("rb"))
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
