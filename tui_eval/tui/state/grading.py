"""Create the grading sessions of a comparison and of the open run's disagreements."""

from functools import partial

from tui_eval.domain.grade import GradeTarget
from tui_eval.domain.suite import Run
from tui_eval.grading.queues.comparison import ComparisonQueue
from tui_eval.grading.queues.disputes import DisputeQueue, load_dispute_list
from tui_eval.grading.queues.judge import JudgeDisputeQueue
from tui_eval.grading.session import GradingSession
from tui_eval.reports.load import load_results
from tui_eval.tui.state.app_state import AppState


def create_dispute_session(
    state: AppState, *, include_unfinished: bool
) -> GradingSession[DisputeQueue]:
    """`include_unfinished` adds the cases that the user has not finished grading."""
    run = state.run
    blinding = state.create_blinding(revealed=include_unfinished)
    loading = state.loader.submit(
        lambda store: load_dispute_list(store, load_results(store, run), blinding),
        reply_count=run.planned_reply_count,
    )
    return GradingSession(DisputeQueue(state.store, run, state.grader, loading))


def create_judge_dispute_session(
    state: AppState, targets: list[GradeTarget]
) -> GradingSession[DisputeQueue]:
    on_saved = partial(_refresh_open_run, state)
    return GradingSession(
        JudgeDisputeQueue(state.store, state.run, state.grader, targets, on_saved)
    )


def create_comparison_session(
    state: AppState, *, old: Run, new: Run
) -> GradingSession[ComparisonQueue]:
    on_saved = partial(_refresh_open_run, state)
    return GradingSession(
        ComparisonQueue(state.store, state.grader, old=old, new=new, on_saved=on_saved)
    )


def _refresh_open_run(state: AppState, reply_hashes: set[str]) -> None:
    """Update the header's count and the Grade view after `reply_hashes` were graded elsewhere."""
    state.reports.invalidate_grade_count()
    session = state.started_session
    if session is None or session.screen is None:
        return
    screen = session.screen
    for slot in screen.slots:
        if slot.reply_hash in reply_hashes:
            session.show(session.queue.load_reply(screen.case.id, screen.repeat, slot.model))
            session.queue.reset_search()
            session.go_to_next_screen()
            return
