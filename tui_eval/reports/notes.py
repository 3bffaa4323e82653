"""The notes of a run that a grader may see, grouped by tag."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tui_eval.domain.grade import Note
from tui_eval.grading.blinding import Blinding
from tui_eval.reports.decision.table import DecisionTable

ALL_NOTES = "all notes"
UNTAGGED = "untagged"


class ListedNote(NamedTuple):
    note: Note
    # The first screen that has the reply.
    case_id: str
    repeat: int
    # The models that gave this reply. It is empty if they are hidden.
    models: list[str]


@dataclass(frozen=True, kw_only=True)
class NoteGroup:
    label: str
    notes: Sequence[ListedNote]
    # It is "" for `ALL_NOTES` and `UNTAGGED`.
    tag: str = ""
    # The replies of the cases that are not hidden. It is None for a group that is only proposed.
    reply_count_by_model: Counter[str] | None = None
    hidden_reply_count: int = 0

    @property
    def is_proposed(self) -> bool:
        return self.reply_count_by_model is None


@dataclass(frozen=True, kw_only=True)
class NoteList:
    blinding: Blinding
    all_notes: NoteGroup
    untagged: NoteGroup
    # The tag with the most notes is first.
    by_tag: dict[str, NoteGroup]
    by_key: dict[tuple[str, str], ListedNote]
    # The number of other people's notes that are not listed.
    hidden_note_count: int
    has_hidden_models: bool


def build_note_list(table: DecisionTable, visible: DecisionTable, blinding: Blinding) -> NoteList:
    """`visible` is `table` without the cases that `blinding` hides."""
    visible_replies = visible.replies_with_notes
    hides_others = blinding.should_hide_other_graders(table.run_results)
    case_indexes = {case.id: index for index, case in enumerate(table.run_results.cases)}
    listed = []
    for note in table.notes:
        visible_results = visible_replies.get(note.reply_hash, [])
        results = visible_results or table.replies_with_notes[note.reply_hash]
        is_hidden = not visible_results and hides_others and note.grader != blinding.grader
        if results and not is_hidden:
            first = min(results, key=lambda result: (case_indexes[result.case], result.repeat))
            models = sorted({result.model for result in visible_results})
            listed.append(ListedNote(note, first.case, first.repeat, models))
    # No part of the key depends on the model, or on the time, which renaming a tag changes.
    listed.sort(
        key=lambda entry: (
            case_indexes[entry.case_id],
            entry.repeat,
            entry.note.reply_hash,
            entry.note.grader,
        )
    )

    def build_group(label: str, notes: Sequence[ListedNote], tag: str = "") -> NoteGroup:
        hashes = {entry.note.reply_hash for entry in notes}
        counts = Counter(
            result.model for reply_hash in hashes for result in visible_replies.get(reply_hash, [])
        )
        reply_count = sum(len(table.replies_with_notes[reply_hash]) for reply_hash in hashes)
        return NoteGroup(
            label=label,
            notes=notes,
            tag=tag,
            reply_count_by_model=counts,
            hidden_reply_count=reply_count - counts.total(),
        )

    notes_by_tag = defaultdict(list)
    for entry in listed:
        for tag in entry.note.tags or [""]:
            notes_by_tag[tag].append(entry)
    untagged = notes_by_tag.pop("", [])
    tags = sorted(notes_by_tag, key=lambda tag: (-len(notes_by_tag[tag]), tag))
    all_notes = build_group(ALL_NOTES, listed)
    return NoteList(
        blinding=blinding,
        all_notes=all_notes,
        untagged=build_group(UNTAGGED, untagged),
        by_tag={tag: build_group(f"#{tag}", notes_by_tag[tag], tag) for tag in tags},
        by_key={(entry.note.reply_hash, entry.note.grader): entry for entry in listed},
        hidden_note_count=len(table.notes) - len(listed),
        has_hidden_models=all_notes.hidden_reply_count > 0,
    )
