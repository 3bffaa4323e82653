"""Resolve each figure's `ReplySelection` to the ids of its replies on the page.

The page's script only looks these up, so a link opens the same replies as it does in the app.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from urllib.parse import urlencode

from tui_eval.domain.reply import ReplyResult
from tui_eval.domain.text import Json, compute_hash, escape_control_characters, format_one_line
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.renderers.html.budget import ByteBudget
from tui_eval.reports.selection import LabelFilter, ReplySelection, select_replies

_MAX_LABEL_LENGTH = 200
_KEY_LENGTH = 12
# A bound on a selection's key and JSON syntax, and on the size of an escaped character.
_ENTRY_BYTES = 50
_BYTES_PER_CHARACTER = 12


class LinkBuilder:
    def __init__(self, table: DecisionTable, budget: ByteBudget) -> None:
        self._table = table
        self._budget = budget
        self._reply_ids: dict[tuple[str, str, int], str] = {}
        self._case_ids: set[str] = set()
        self._urls: dict[ReplySelection, str] = {}
        # The label and the reply ids of each linked selection, by its key in the URL.
        self.selections: dict[str, Json] = {}

    def get_reply_id(self, result: ReplyResult) -> str:
        key = (result.case, result.model, result.repeat)
        return self._reply_ids.setdefault(key, f"{len(self._reply_ids):x}")

    def set_included_cases(self, case_ids: Iterable[str]) -> None:
        self._case_ids = set(case_ids)

    def build_url(self, selection: ReplySelection | None) -> str:
        """Return "" if the page has none of the replies of `selection`."""
        if selection is None:
            return ""
        if selection not in self._urls:
            self._urls[selection] = self._add_selection(selection)
        return self._urls[selection]

    def _add_selection(self, selection: ReplySelection) -> str:
        if len(selection.cases) == 1 and selection == ReplySelection(cases=selection.cases):
            [case_id] = selection.cases
            query = urlencode({"case": escape_control_characters(case_id)})
            return f"#{query}" if case_id in self._case_ids else ""

        ids = " ".join(
            self.get_reply_id(reply.result)
            for reply in select_replies(self._table, self._narrow_cases(selection))
            if reply.case.id in self._case_ids
        )
        if not ids:
            return ""
        # A hash, so that a link never opens other replies in a later export of the run.
        key = compute_hash(repr(selection))[:_KEY_LENGTH]
        label = format_one_line(selection.label, _MAX_LABEL_LENGTH)
        self.selections[key] = {"label": label, "ids": ids}
        label_bytes = len(label) * _BYTES_PER_CHARACTER
        self._budget.remaining_bytes -= _ENTRY_BYTES + label_bytes + len(ids)
        return f"#show={key}"

    def _narrow_cases(self, selection: ReplySelection) -> ReplySelection:
        """Return a selection with the same replies on the page, and fewer cases to scan."""
        if selection.group or selection.cases:
            return selection
        if selection.labels in self._case_ids_by_labels:
            return replace(selection, cases=tuple(self._case_ids_by_labels[selection.labels]))
        if len(self._case_ids) < len(self._table.run_results.cases):
            return replace(selection, cases=tuple(self._case_ids))
        return selection

    @cached_property
    def _case_ids_by_labels(self) -> Mapping[LabelFilter | None, set[str]]:
        """For each label filter, the included cases in which some reply matches it."""
        index = defaultdict[LabelFilter | None, set[str]](set)
        for (case_id, _, _), predictions in self._table.predictions.items():
            for field, expected, predicted in predictions if case_id in self._case_ids else ():
                for labels in product([field], [expected, None], [predicted, None]):
                    index[LabelFilter(*labels)].add(case_id)
        return index
