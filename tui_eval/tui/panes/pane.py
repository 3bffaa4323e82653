"""The view model of one reply. A blind pane never exposes its model's name."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Reply
from tui_eval.domain.transcript import Step
from tui_eval.grading.screen import CaseScreen, ReplySlot
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.annotations import (
    REASONING_HINT,
    build_verdict_badge,
    format_time_and_cost,
    get_reply_text,
    list_annotations,
)
from tui_eval.tui.rendering.lines import SPACE, Line, Segment
from tui_eval.tui.rendering.transcript.outline import Outline, format_partial_answer

_MAX_CACHED_OUTLINES = 32


@dataclass(frozen=True)
class _OutlineSource:
    """The arguments of an outline, which compare by `key`."""

    case: Case = field(compare=False)
    steps: Sequence[Step] = field(compare=False)
    answer_index: int | None
    key: Hashable


# Panes are rebuilt for every frame, and replies are reloaded after every grade.
@lru_cache(maxsize=_MAX_CACHED_OUTLINES)
def _get_outline(source: _OutlineSource) -> Outline:
    return Outline(source.steps, answer_index=source.answer_index, tools=source.case.tools)


def get_reply_outline(case: Case, reply: Reply) -> Outline:
    transcript = reply.transcript
    key: Hashable = reply.reply_hash, reply.version_id
    if reply.completion.error is not None:
        # The hash of a lost reply does not identify its steps.
        key = tuple(map(id, transcript.steps))
    return _get_outline(_OutlineSource(case, transcript.steps, transcript.answer_index, key))


def get_screen_key(screen: CaseScreen) -> tuple[object, ...]:
    """Return an identity for `screen` that is stable across reloads."""
    return screen.run.id, screen.case.id, screen.repeat


@dataclass(frozen=True, kw_only=True)
class Pane:
    screen: CaseScreen
    slot: ReplySlot
    blind: bool
    # Set when panes come from several runs. It precedes the model name, or replaces it if blind.
    run_label: str = ""
    # The partial completion, while the reply is streaming.
    streaming: Completion | None = None
    # The completed steps, while a reply that can take several is in progress.
    live_steps: Sequence[Step] | None = None
    caption: Sequence[Segment] = ()
    annotations: Sequence[Segment] = ()
    dimmed: bool = False
    # Whether the title says that a rubric item has a grade of 0.
    is_graded_0: bool = False

    @property
    def reply(self) -> Reply | None:
        return self.slot.reply

    @property
    def slot_key(self) -> tuple[object, ...]:
        """An identity that is stable when the pane's reply arrives."""
        return get_screen_key(self.screen), self.slot.model

    @property
    def key(self) -> tuple[object, ...]:
        """An identity that changes when the pane's reply changes."""
        return *self.slot_key, self.slot.reply_hash

    @property
    def name(self) -> str:
        if self.blind:
            return self.run_label or self.slot.label
        models = " = ".join(self.slot.models)
        return f"{self.run_label} · {models}" if self.run_label else models

    @property
    def has_steps(self) -> bool:
        """Whether the pane shows a transcript, and not just one call's text."""
        if self.reply:
            return not self.reply.transcript.is_single_call
        return self.live_steps is not None

    @property
    def steps(self) -> Sequence[Step]:
        return self.reply.transcript.steps if self.reply else self.live_steps or ()

    @cached_property
    def outline(self) -> Outline:
        if self.reply:
            return get_reply_outline(self.screen.case, self.reply)
        return _get_outline(
            _OutlineSource(self.screen.case, self.steps, None, (*map(id, self.steps),))
        )

    @property
    def searched_texts(self) -> str | tuple[Outline, str]:
        return (self.outline, self.text) if self.has_steps else self.text

    def format_full_text(self) -> str:
        return self.outline.format_text(self.text) if self.has_steps else self.text

    @property
    def text(self) -> str:
        """The final answer, or as much of it as has arrived."""
        if self.reply is None:
            if self.streaming and self.has_steps:
                return format_partial_answer(self.streaming)
            return self.streaming.display_text if self.streaming else ""
        completion = self.reply.completion
        if completion.error is None:
            if self.has_steps:
                return self.outline.answer_text
            return get_reply_text(completion).display_text
        if self.blind:
            # An error message often contains the model name or host.
            return f"The call failed: {self.reply.outcome.cause}."
        return completion.error

    def with_progress(self, streaming: Completion, steps: Sequence[Step] | None) -> "Pane":
        """`steps` is copied, since the runner's thread appends to it."""
        live_steps = None if steps is None else tuple(steps)
        return replace(self, streaming=streaming, live_steps=live_steps)

    def build_title(self, *, verbose: bool = False) -> Line:
        title = [Segment(self.name, TextStyle.BOLD)]
        if self.slot.identical_repeat_count > 1:
            label = " identical repeats" if verbose else ""
            title.append(Segment(f" ×{self.slot.identical_repeat_count}{label}", TextStyle.DIM))
        if self.reply:
            badge = build_verdict_badge(
                self.reply, has_rubric=bool(self.screen.case.rubric), is_graded_0=self.is_graded_0
            )
        else:
            badge = Segment("streaming" if self.streaming else "no reply yet", TextStyle.DIM)
        if badge:
            title += [SPACE, badge]
        return title

    def build_full_caption(self) -> Line:
        caption = list(self.caption)
        if self.reply and not self.blind:
            metrics = format_time_and_cost(self.reply)
            if metrics and len(self.slot.models) > 1:
                metrics = f"{self.slot.model}: {metrics}"
            caption.append(Segment(metrics, TextStyle.DIM))
        return caption

    def list_annotations(self, *, grader: str) -> list[Segment]:
        annotations = list_annotations(self.reply) if self.reply else []
        if self.reply and self.has_steps and self.outline.has_reasoning:
            annotations.append(REASONING_HINT)
        annotations += self.annotations
        for note in self.screen.notes:
            if note.reply_hash != self.slot.reply_hash:
                continue
            if note.grader == grader:
                annotations.append(Segment(f"note: {note.note}", TextStyle.ACCENT))
            elif not self.blind:
                # Other graders' notes are hidden while blind, since they would bias the grade.
                annotations.append(Segment(f"{note.grader}: {note.note}", TextStyle.ACCENT))
        return annotations


def build_panes(screen: CaseScreen, *, blind: bool) -> list[Pane]:
    # Another person's grade of a blind reply would bias the grader.
    grades = {} if blind else screen.lowest_grade_by_hash
    return [
        Pane(screen=screen, slot=slot, blind=blind, is_graded_0=grades.get(slot.reply_hash) == 0)
        for slot in screen.slots
    ]
