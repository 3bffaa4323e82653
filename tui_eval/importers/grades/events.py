"""Read a row's rubric, grade events and note, and stage them for a merge.

An export holds each grade twice, in 'grade' and in 'items'. The one that was edited applies.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from tui_eval.analysis.grades import combine_item_grades
from tui_eval.domain.case import RubricItem
from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import UNDATED, GradeEvent, Grader, GraderKind, Note, Sampling
from tui_eval.importers.rows.fields import Fields, parse_object_fields, quote_text
from tui_eval.storage.database import Store
from tui_eval.storage.grades import find_latest_grade
from tui_eval.storage.transfer.grade_history import load_events_at
from tui_eval.storage.transfer.grader_renames import UNNAMED_GRADER
from tui_eval.storage.transfer.staging import ScratchWriter

_MAX_GRADE = 2
# A spreadsheet may have rounded the mean of a reply's grades.
_ROUNDING_TOLERANCE = 0.01
# In seconds since the epoch. A timestamp in milliseconds exceeds it.
_MAX_TIMESTAMP = 10**10
_GRADER_KINDS = tuple(GraderKind)
_DEFAULT_GRADER = Grader(UNNAMED_GRADER)
_SAMPLINGS = tuple(Sampling)

# Each rubric item of a row, with the fields of its entry in 'items'.
RowItems = dict[RubricItem, Fields]
Annotation = GradeEvent | Note

# A file has few distinct items and graders, and most rows repeat them.
_build_cached_item = lru_cache(maxsize=1024)(RubricItem)
_compute_cached_grade = lru_cache(maxsize=1024)(combine_item_grades)


def read_grader(fields: Fields) -> Grader:
    if "grader" not in fields.values and "grader_kind" not in fields.values:
        return _DEFAULT_GRADER
    kind = fields.read_choice("grader_kind", _GRADER_KINDS)
    return _build_grader(fields.get_text("grader"), kind)


@lru_cache(maxsize=256)
def _build_grader(name: str, kind: str) -> Grader:
    return Grader(name.strip() or UNNAMED_GRADER, GraderKind(kind or GraderKind.PERSON))


def read_grade(fields: Fields, name: str = "grade") -> int | None:
    value = fields.values.get(name)
    if type(value) is int and 0 <= value <= _MAX_GRADE:
        return value
    if type(value) is bool:
        return _MAX_GRADE * value
    return fields.read_integer(name, maximum=_MAX_GRADE)


def _read_timestamp(fields: Fields, name: str) -> float:
    return fields.read_number(name, maximum=_MAX_TIMESTAMP) or UNDATED


def read_items(fields: Fields) -> RowItems | None:
    """Read 'items': a list of strings or objects, or an object of grades by item text."""
    return fields.read_json("items", _parse_items)


def _parse_items(entries: Any) -> RowItems:
    if isinstance(entries, dict):
        entries = [{"text": text, "grade": grade} for text, grade in entries.items()]
    items = {}
    for entry in entries:
        fields = Fields({"text": entry}) if isinstance(entry, str) else parse_object_fields(entry)
        text = fields.values["text"].strip()
        items[_build_cached_item(text, bool(fields.values.get("critical")))] = fields
    return items


def read_annotations(
    fields: Fields,
    *,
    grader: Grader,
    items: RowItems,
    rubric: tuple[RubricItem, ...],
    reply_hash: str,
    existing: Store | None,
) -> list[Annotation]:
    """Return the grade events of a reply's row, then its note. A typed grade is `UNDATED`."""
    # Each item's event as the row now has it, and as it was exported.
    current: dict[RubricItem, GradeEvent] = {}
    exported: dict[RubricItem, GradeEvent] = {}
    may_hide_edits = False
    for item, entry in items.items():
        if len(entry.values) == 1:
            # It has only its text.
            continue
        at = _read_timestamp(entry, "at")
        grade = read_grade(entry)
        if grade is None and at == UNDATED:
            continue
        reason, sampling = _read_reason(entry), _read_sampling(entry)
        event = GradeEvent(reply_hash, item.text, grader, grade, at, reason, sampling=sampling)
        if grade is not None:
            current[item] = event
        if at != UNDATED:
            original = _find_exported_event(event, entry, existing=existing)
            exported[item] = original or event
            may_hide_edits = may_hide_edits or original is None

    events = list(current.values())
    source = _select_grade_column(
        fields, tuple(items), current=current, exported=exported, may_hide_edits=may_hide_edits
    )
    if source is None:
        events = []
    elif source == "grade":
        item = _get_only_item(tuple(items) or rubric)
        grade = read_grade(fields)
        event = GradeEvent(reply_hash, item.text, grader, grade, UNDATED, _read_reason(fields))
        events = [event._replace(sampling=current[item].sampling) if item in current else event]
    if exported:
        originals = list(exported.values())
        grader, events = _resolve_edits(
            events, originals, fields=fields, grader=grader, existing=existing
        )

    if text := fields.get_text("note").strip():
        at = _read_timestamp(fields, "noted_at")
        return [*events, Note(reply_hash=reply_hash, grader=grader.name, note=text, at=at)]
    return [*events]


def _read_reason(fields: Fields) -> str | None:
    return fields.get_text("reason") or None


def _read_sampling(fields: Fields) -> Sampling | None:
    sampling = fields.read_choice("sampling", _SAMPLINGS)
    if sampling:
        return Sampling(sampling)
    # A grade from another run is there only because its reply did not change.
    return Sampling.CHOSEN if fields.has_value("carried_from") else None


def _find_exported_event(
    event: GradeEvent, entry: Fields, *, existing: Store | None
) -> GradeEvent | None:
    """Return `event` as it was before any edit to its row, or None if that is unknown."""
    if name := entry.get_text("by"):
        grader = event.grader._replace(name=name)
        return event._replace(grader=grader, grade=read_grade(entry, "was"))
    # An export of format 1 lacks 'by' and 'was', but its own database has the event.
    stored = load_events_at(existing, event) if existing else []
    same_grader = [other for other in stored if other.grader == event.grader]
    return next(iter(same_grader or stored), None)


def _select_grade_column(
    fields: Fields,
    items: tuple[RubricItem, ...],
    *,
    current: dict[RubricItem, GradeEvent],
    exported: dict[RubricItem, GradeEvent],
    may_hide_edits: bool,
) -> Literal["grade", "items"] | None:
    """Return the column that holds the row's grades, or None if 'grade' was emptied.

    That is 'items', unless only 'grade' is filled in or only 'grade' was edited.
    """
    if not current and type(fields.values.get("grade")) is int:
        return "grade"
    overall = fields.read_number("grade", maximum=_MAX_GRADE)
    item_grades = _list_grades(current, items) if current else ()
    from_items = _compute_cached_grade(items, item_grades) if current else None
    if from_items is None:
        return "items" if overall is None else "grade"

    exported_grades = _list_grades(exported, items)
    has_edited_items = item_grades != exported_grades
    if overall is None:
        # Someone who edits 'items' may empty 'grade' so that they apply.
        was_emptied = "grade" in fields.values and not (has_edited_items or may_hide_edits)
        return None if was_emptied else "items"
    for expected in (from_items, _compute_cached_grade(items, exported_grades)):
        if expected is not None and abs(overall - expected) < _ROUNDING_TOLERANCE:
            return "items"
    mismatch = f"'grade' is {overall:g}, but 'items' gives {from_items:g}."
    if len(items) > 1:
        raise InputError(
            f"{mismatch} With several rubric items, 'grade' is computed from theirs. "
            "Edit the grades inside 'items', and set 'grade' to their result or empty it.",
        )
    if has_edited_items:
        raise InputError(f"{mismatch} Set both to the same grade.")
    return "grade"


def _list_grades(
    events: dict[RubricItem, GradeEvent], items: tuple[RubricItem, ...]
) -> tuple[int | None, ...]:
    return tuple(events[item].grade if item in events else None for item in items)


def _get_only_item(rubric: tuple[RubricItem, ...]) -> RubricItem:
    if not rubric:
        raise InputError("the row has a grade, but its case has no rubric.")
    if len(rubric) > 1:
        raise InputError(
            f"the case has {len(rubric)} rubric items, "
            "so give each one's grade in 'items', and leave 'grade' empty.",
        )
    return rubric[0]


def _resolve_edits(
    events: list[GradeEvent],
    originals: list[GradeEvent],
    *,
    fields: Fields,
    grader: Grader,
    existing: Store | None,
) -> tuple[Grader, list[GradeEvent]]:
    """Return the grader of an exported row, and `events` with the edited ones `UNDATED`."""
    exported_names = {original.grader.name.strip() for original in originals}
    for name in exported_names:
        # 'grader' omits a judge's configuration hash.
        if grader._replace(name=name).base_name == grader.name:
            grader = grader._replace(name=name)
    has_new_name = "grader" in fields.values and grader.name not in exported_names
    exported_grades = {original.item: original.grade for original in originals}
    edited = [event for event in events if event.grade != exported_grades.get(event.item)]
    if has_new_name or (edited and grader.kind == GraderKind.JUDGE):
        # The whole row becomes a person's, including the grades that they agree with.
        grader = Grader(grader.name if has_new_name else UNNAMED_GRADER)
        edited = events
    elif existing:
        graded_items = {event.item for event in events}
        for original in originals:
            if original.item not in graded_items:
                _reject_retraction(existing, original._replace(grader=grader))

    attributed = []
    for event in events:
        if event in edited:
            attributed.append(event._replace(grader=grader, at=UNDATED, reason=None))
        else:
            attributed.append(event._replace(grader=grader))
    return grader, attributed


def _reject_retraction(store: Store, emptied: GradeEvent) -> None:
    latest = find_latest_grade(store, emptied.reply_hash, item=emptied.item, grader=emptied.grader)
    if latest and latest.grade is not None:
        raise InputError(
            f"the grade of {emptied.grader.name} was emptied, but an import cannot take a grade "
            "back. Fill it in again. If you are another grader, put your name in 'grader'.",
        )


def stage_annotations(
    writer: ScratchWriter,
    annotations: Iterable[Annotation],
    *,
    paths: Sequence[Path],
    file_index: int,
    line: int,
) -> None:
    """Stage those of one row. Raise InputError if a grader contradicts an earlier row."""
    for annotation in annotations:
        if isinstance(annotation, Note):
            writer.add_note(annotation)
            continue
        earlier = writer.add_grade(annotation, file_index=file_index, line=line)
        if earlier is None:
            continue
        earlier_file_index, earlier_line = writer.locate_grade(earlier)
        location = f"on line {earlier_line}"
        if earlier_file_index != file_index:
            location += f" of {paths[earlier_file_index]}"
        elif earlier_line == line:
            location = "from another model in the same row"
        raise InputError(
            f"{annotation.grader.name} gives this reply {annotation.grade} for "
            f"{quote_text(annotation.item)}, but gave an identical reply {earlier.grade} "
            f"{location}. Identical replies share one grade: change one, or name another grader.",
        )
