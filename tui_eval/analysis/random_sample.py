"""Find the graded cases that are a random sample of a run.

The run's order is random, so every prefix of it is a sample, whichever way its cases were reached.
A prefix must end at a case that was reached in that order, or the choice would decide its length.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tui_eval.analysis.observations import group_by_rank
from tui_eval.analysis.scores import RunResults, is_ungraded_reply

# A prefix with a larger fraction of skipped screens is not a sample.
MAX_SKIPPED_FRACTION = 0.25

# A case's `context_id`, and a repeat.
ScreenKey = tuple[str, int]


class _Screen(NamedTuple):
    """One repeat of a case that has a rubric, together with its duplicates."""

    context_id: str
    repeat: int
    # Of the replies that no earlier repeat has. The others were graded there.
    new_hashes: set[str]
    # Whether every reply that needs a grade has one.
    is_graded: bool

    @property
    def key(self) -> ScreenKey:
        return self.context_id, self.repeat


def find_random_sample(
    run_results: RunResults, *, ordered_hashes: Collection[str], imported_hashes: Collection[str]
) -> set[ScreenKey]:
    """Return the screens of the sample, including those that grading skipped.

    `ordered_hashes` were graded in the run's order, and `imported_hashes` in a file.
    """
    screens = sorted(_iter_screens(run_results), key=lambda screen: screen.repeat)
    if all(screen.is_graded for screen in screens):
        return {screen.key for screen in screens}
    return _find_ordered_prefix(screens, ordered_hashes) | _find_imported(screens, imported_hashes)


def _iter_screens(run_results: RunResults) -> Iterator[_Screen]:
    for duplicates in group_by_rank(case for case in run_results.cases if case.rubric):
        replies = [reply for case in duplicates for reply in run_results.scored[case.id]]
        seen_hashes: set[str] = set()
        for repeat in range(1, run_results.run.settings.repeats + 1):
            shown = [reply for reply in replies if reply.result.repeat == repeat]
            new_hashes = {reply.result.reply_hash for reply in shown} - seen_hashes
            seen_hashes |= new_hashes
            is_graded = not any(map(is_ungraded_reply, shown))
            yield _Screen(duplicates[0].context_id, repeat, new_hashes, is_graded)


def _find_ordered_prefix(screens: Sequence[_Screen], hashes: Collection[str]) -> set[ScreenKey]:
    """Return the prefix that gives the narrowest interval. That does not depend on any grade."""
    best_length = 0
    best_width = math.inf
    skipped_count = 0
    for length, screen in enumerate(screens, start=1):
        if not screen.is_graded:
            skipped_count += 1
        elif any(reply_hash in hashes for reply_hash in screen.new_hashes):
            skipped_fraction = skipped_count / length
            width = skipped_fraction + 2 / math.sqrt(length)
            if skipped_fraction <= MAX_SKIPPED_FRACTION and width < best_width:
                best_length, best_width = length, width
    return {screen.key for screen in screens[:best_length]}


def _find_imported(screens: Sequence[_Screen], hashes: Collection[str]) -> set[ScreenKey]:
    """Return the screens of the cases that a file graded whole.

    If most of its cases are partly graded, it selected replies and not cases, and none count.
    """
    first_screens = [
        screen
        for screen in screens
        if screen.repeat == 1 and any(reply_hash in hashes for reply_hash in screen.new_hashes)
    ]
    whole_ids = {screen.context_id for screen in first_screens if screen.is_graded}
    if 2 * len(whole_ids) <= len(first_screens):
        return set()
    unfinished_ids = {screen.context_id for screen in screens if not screen.is_graded}
    return {
        screen.key
        for screen in screens
        if screen.context_id in whole_ids
        and (screen.repeat == 1 or screen.context_id not in unfinished_ids)
    }
