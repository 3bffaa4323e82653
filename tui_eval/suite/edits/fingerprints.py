"""Identify the case of an edit by content, because an id such as t/3 can move to another row.

A case keeps its identity while its messages, its row, or its unique question is unchanged. So edits
survive a new system prompt or template, and never apply to a different row with the same id.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from tui_eval.domain.case import Case
from tui_eval.domain.text import compute_hash
from tui_eval.formats.columns import FileRow

# A case and its dataset row, if any.
CaseAndRow = tuple[Case, FileRow | None]

_HASH_LENGTH = 10


class CaseFingerprints:
    def __init__(self, built_cases: Sequence[CaseAndRow]) -> None:
        self._hashes_by_id: dict[str, list[str]] = {}
        self._ids_by_hash: dict[str, list[str]] = defaultdict(list)
        partial_hashes = {case.id: _compute_partial_hashes(case, row) for case, row in built_cases}
        hash_counts = Counter(chain.from_iterable(partial_hashes.values()))
        for case, _ in built_cases:
            full_hash = _compute_short_hash(*_remove_server_tools(case).input_values)
            unique_hashes = [
                case_hash for case_hash in partial_hashes[case.id] if hash_counts[case_hash] == 1
            ]
            self._hashes_by_id[case.id] = [full_hash, *unique_hashes]
            for case_hash in self._hashes_by_id[case.id]:
                self._ids_by_hash[case_hash].append(case.id)

    def get_fingerprint(self, case_id: str) -> str:
        return "-".join(self._hashes_by_id[case_id])

    def find_case_id(self, case_id: str, fingerprint: str) -> str | None:
        """Return the current id of the case with `fingerprint`. Its row may have moved."""
        matches: set[str] = set()
        for case_hash in fingerprint.split("-"):
            matches.update(self._ids_by_hash.get(case_hash, ()))
        if case_id in matches:
            return case_id
        moved = [match for match in matches if _get_entry_id(match) == _get_entry_id(case_id)]
        return moved[0] if len(moved) == 1 else None


def find_moved_rows(old_cases: Iterable[Case], new_cases: Iterable[Case]) -> dict[str, str]:
    """Map the old id of each row that moved within its dataset to its new id."""
    ids_by_input: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in new_cases:
        ids_by_input[_get_entry_id(case.id), case.input_id].append(case.id)
    moved = {}
    for case in old_cases:
        ids = ids_by_input.get((_get_entry_id(case.id), case.input_id), [])
        if len(ids) == 1 and case.id not in ids:
            moved[case.id] = ids[0]
    return moved


def _remove_server_tools(case: Case) -> Case:
    """A fingerprint must not depend on whether the case's MCP servers were listed."""
    names = {name for name, handler in case.tool_handlers.items() if "mcp" in handler}
    if not names:
        return case
    return replace(case, tools=[tool for tool in case.tools if tool["name"] not in names])


def _compute_partial_hashes(case: Case, row: FileRow | None) -> list[str]:
    hashes = [_compute_short_hash(case.question)]
    if row is not None:
        hashes.append(_compute_short_hash(_get_entry_id(case.id), repr(row.values)))
    return hashes


def _get_entry_id(case_id: str) -> str:
    return case_id.partition("/")[0]


def _compute_short_hash(*parts: object) -> str:
    return compute_hash(*parts)[:_HASH_LENGTH]
