"""Find an ungraded case so similar to a prompt that showing model names would unblind it."""

import re
from collections.abc import Iterable

from tui_eval.domain.case import Case
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.screen import load_screen
from tui_eval.storage import asks, stored_cases
from tui_eval.storage.database import Store

_WORD = re.compile(r"\w+")
_MAX_SEARCHED_WORDS = 12
# SQLite rejects a very long pattern.
_MAX_SEARCHED_WORD_LENGTH = 40
# Two questions are similar if they share this fraction of the shorter one's words,
_MIN_SHARED_WORD_RATIO = 0.7
# and the longer has at most this many times as many words.
_MAX_LENGTH_RATIO = 3


def find_hidden_duplicate(
    store: Store,
    asked_case: Case,
    *,
    candidate_runs: Iterable[Run],
    grader: str,
) -> Case | None:
    """Return a case of `candidate_runs` that resembles `asked_case` and is blind to `grader`."""
    question = asked_case.question
    words = _extract_words(question)
    search_words = _select_search_words(question)
    blinding = Blinding(grader=grader)
    for run in candidate_runs:
        for case_id in asks.find_cases_with_words(store, run.id, words=search_words):
            case, _ = stored_cases.load_placed_case(store, run_id=run.id, id_or_rank=case_id)
            questions = (case.question, *case.turns)
            if not any(_are_similar(words, _extract_words(text)) for text in questions):
                continue
            screen = load_screen(store, run, case_id, repeat=1, grader=grader)
            if blinding.should_hide(screen):
                return case
    return None


def _extract_words(text: str) -> set[str]:
    """Return the case-folded words of `text`. A string of only symbols counts as one word."""
    folded = text.casefold()
    return set(_WORD.findall(folded) or [folded.strip()])


def _select_search_words(question: str) -> list[str]:
    """Return the longest words of `question`, which are probably the rarest."""
    words = dict.fromkeys(_WORD.findall(question) or [question.strip()])
    longest = sorted(words, key=len, reverse=True)[:_MAX_SEARCHED_WORDS]
    return [word[:_MAX_SEARCHED_WORD_LENGTH] for word in longest]


def _are_similar(one: set[str], other: set[str]) -> bool:
    min_count, max_count = sorted([len(one), len(other)])
    if max_count > _MAX_LENGTH_RATIO * min_count:
        return False
    return len(one & other) >= _MIN_SHARED_WORD_RATIO * min_count
