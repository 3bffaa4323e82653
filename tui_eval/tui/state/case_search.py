"""Search the cases of the open run, and build a one-line summary that distinguishes each."""

from concurrent.futures import Future
from functools import lru_cache, partial
from typing import NamedTuple

from tui_eval.reports.questions import format_question_line
from tui_eval.storage import search, stored_cases
from tui_eval.storage.database import Store
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.loader import LoadedValue

_CASE_CACHE_SIZE = 500
_MAX_SUGGESTIONS = 20


class ListedCase(NamedTuple):
    id: str
    question: str


class CaseSearchResult(NamedTuple):
    text: str
    positions: list[int]


class CaseFinder:
    def __init__(self, state: AppState) -> None:
        self._state = state
        self._run = state.run
        self._reply_count = state.run.planned_reply_count
        self._search_result = LoadedValue[CaseSearchResult](state.loader)
        load_case = partial(_build_listed_case, state.store, state.run.id)
        self.get_case_at = lru_cache(_CASE_CACHE_SIZE)(load_case)

    def find_by_id(self, case_id: str) -> ListedCase | None:
        if not stored_cases.has_case(self._state.store, self._run.id, case_id):
            return None
        return self.get_case_at(self._state.get_case_position(case_id))

    def has_rubric(self, case_id: str) -> bool:
        case, _ = stored_cases.load_placed_case(self._state.store, self._run.id, case_id)
        return bool(case.rubric)

    def load_suggestions(self, text: str) -> Future[list[ListedCase]]:
        """Load the first cases whose id, prompt or reference contains `text`."""
        run_id = self._run.id

        def load(store: Store) -> list[ListedCase]:
            positions = search.find_cases_with_text(store, run_id, text, limit=_MAX_SUGGESTIONS)
            return [_build_listed_case(store, run_id, position) for position in positions]

        return self._state.loader.submit(load, reply_count=self._reply_count)

    def find_matching_positions(self, text: str) -> list[int] | None:
        """Return the positions of cases with `text` in any text or reply. None while loading."""

        def load(store: Store) -> CaseSearchResult:
            positions = search.find_cases_or_replies_with_text(
                store,
                self._run.id,
                text,
                notes_by=self._state.grader,
            )
            return CaseSearchResult(text=text, positions=positions)

        key = (text, self._state.reports.version)
        found = self._search_result.get(load, key=key, reply_count=self._reply_count)
        if found is None or found.text != text:
            return None
        return found.positions


def _build_listed_case(store: Store, run_id: int, position: int) -> ListedCase:
    start = max(0, position - 1)
    neighbours = list(
        stored_cases.iter_cases(store, run_id, start=start, count=3, with_attachments=False)
    )
    case = neighbours.pop(position - start)
    return ListedCase(id=case.id, question=format_question_line(case, neighbours=neighbours))
