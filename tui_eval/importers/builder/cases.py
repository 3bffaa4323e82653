"""Resolve each imported row to a case, and stage the cases that are new."""

from dataclasses import dataclass, replace
from functools import lru_cache

from tui_eval.analysis.case_order import shuffle_case_ids
from tui_eval.analysis.comparison.pairing import compute_unknown_input_id
from tui_eval.domain.case import OVERALL_QUALITY, Case, RubricItem
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.message import find_last_user_turn
from tui_eval.domain.suite import Suite
from tui_eval.domain.text import Json, compute_hash
from tui_eval.importers.builder.models import ModelIndex
from tui_eval.importers.builder.replies import ReplyIndex
from tui_eval.importers.rows.conversations import read_input
from tui_eval.importers.rows.fields import Fields
from tui_eval.importers.rows.replies import read_repeat
from tui_eval.importers.source import SourceFile, Sources
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import staging

# A case's context id, group and rubric.
_InputKey = tuple[str, str, tuple[RubricItem, ...]]


@dataclass(kw_only=True, slots=True)
class StagedCase:
    """What later rows need of a case. Its text is omitted, so that a large file fits in memory."""

    id: str
    input_id: str
    context_id: str
    prompt_hash: int
    reference_hash: int
    # The file that has its first row.
    file: SourceFile
    rubric: tuple[RubricItem, ...]
    order: float | None
    # False while the file gives it no rubric and no grade, and each of its replies has a verdict.
    needs_rubric: bool


class CaseIndex:
    def __init__(
        self,
        sources: Sources,
        writer: staging.ScratchWriter,
        *,
        suite: Suite | None,
        models: ModelIndex,
        replies: ReplyIndex,
    ) -> None:
        self.cases: dict[str, StagedCase] = {}
        self.suite_cases = {case.id: case for case in suite.cases} if suite else {}
        self._sources = sources
        self._writer = writer
        self._has_suite = suite is not None
        self._models = models
        self._replies = replies
        self._case_ids_by_input: dict[_InputKey, list[str]] = {}
        # By input, model and repeat: how many of those cases are known to have a reply.
        self._answered_counts: dict[tuple[_InputKey, str, int], int] = {}
        # The earlier case that a row joined, by the row's own case id.
        self._aliases: dict[str, StagedCase] = {}

    def resolve_case(
        self,
        fields: Fields,
        *,
        case_id: str,
        model: str,
        rubric: tuple[RubricItem, ...] | None,
        metadata: Json,
        file: SourceFile,
    ) -> StagedCase:
        """Return the case of a row. `rubric` is None if the row has no 'items'."""
        if staged := self.cases.get(case_id) or self._aliases.get(case_id):
            if difference := self._find_difference(staged, fields, rubric, file):
                location = "its first row" if staged.file is file else staged.file.path
                subject, hint = difference
                raise InputError(f"case '{case_id}' has {subject} in {location}. {hint}")
            return staged

        if self._has_suite:
            case = self._read_suite_case(fields, case_id=case_id)
        else:
            case_rubric = (OVERALL_QUALITY,) if rubric is None else rubric
            case = read_case(fields, case_id=case_id, rubric=case_rubric, sources=self._sources)
        scale = self._models.settings.scale
        context_id = case.compute_context_id(scale)
        has_exact_key = fields.get_text("input_id") or (
            fields.get_text("case") and fields.get_text("repeat")
        )
        if not (self._has_suite or has_exact_key):
            key = (context_id, case.group, case.rubric)
            if earlier := self._find_unanswered_duplicate(key, fields, model=model):
                self._aliases[case_id] = earlier
                return earlier
            self._case_ids_by_input.setdefault(key, []).append(case_id)
        if metadata:
            case = replace(case, metadata=case.metadata | metadata)
        self._writer.add_case(case, position=len(self.cases), scale=scale)
        self.cases[case_id] = StagedCase(
            id=case_id,
            input_id=case.input_id,
            context_id=context_id,
            prompt_hash=_hash_text(fields.get_text("prompt")),
            reference_hash=_hash_text(fields.get_text("reference").strip()),
            file=file,
            rubric=case.rubric,
            order=fields.read_number("order"),
            needs_rubric=self._has_suite or rubric is not None,
        )
        return self.cases[case_id]

    def _find_difference(
        self,
        case: StagedCase,
        fields: Fields,
        rubric: tuple[RubricItem, ...] | None,
        file: SourceFile,
    ) -> tuple[str, str] | None:
        """Return what differs between a row and the first row of `case`, and a hint."""
        if self._has_suite and (case.file is file or not case.prompt_hash):
            return None
        if _hash_text(fields.get_text("prompt")) not in (0, case.prompt_hash):
            return "another prompt", "Give each prompt its own case."
        if self._has_suite:
            return None
        reference = fields.get_text("reference")
        if reference and _hash_text(reference.strip()) not in (0, case.reference_hash):
            return "another reference", "Give all its rows the same one."
        if rubric and rubric != case.rubric:
            return "other rubric items", "Give all its rows the same ones."
        return None

    def _read_suite_case(self, fields: Fields, *, case_id: str) -> Case:
        """Return the suite's case, with the row's prompt if it differs: the reply answers that."""
        if case_id not in self.suite_cases:
            hint = format_suggestion(case_id, self.suite_cases)
            raise InputError(f"the suite has no case '{case_id}'. {hint}")
        case = self.suite_cases[case_id]
        if fields.get_text("prompt").split() in ([], case.prompt.split()):
            return case
        messages = read_input(fields)["messages"]
        if not any(message.attachments for message in messages):
            # A row's prompt is only text, so the suite still supplies the files.
            index = find_last_user_turn(messages)
            messages[index] = messages[index].with_attachments(case.attachments)
        return replace(case, messages=messages)

    def _find_unanswered_duplicate(
        self, key: _InputKey, fields: Fields, *, model: str
    ) -> StagedCase | None:
        """Return the first case with the input `key` that has no reply from `model`.

        Ids that number the rows would otherwise give each model's reply a case of its own.
        """
        case_ids = self._case_ids_by_input.get(key)
        if case_ids is None:
            return None
        repeat = read_repeat(fields) or 1
        for index in range(self._answered_counts.get((key, model, repeat), 0), len(case_ids)):
            if not self._replies.has_reply(case_id=case_ids[index], model=model, repeat=repeat):
                return self.cases[case_ids[index]]
            self._answered_counts[key, model, repeat] = index + 1
        return None

    def release_memory(self) -> None:
        """Discard what only `resolve_case` needs."""
        self._case_ids_by_input.clear()

    def compute_grading_order(self, seed: int) -> list[str]:
        """Return the case ids in the exported order if each case has one, or else shuffled."""
        cases = self.cases
        order = shuffle_case_ids({case.id: case.context_id for case in cases.values()}, seed)
        if all(case.order is not None for case in cases.values()):
            order.sort(key=lambda case_id: cases[case_id].order or 0)
        return order

    def find_cases_without_rubric(self, scratch: Store, *, existing: Store | None) -> set[str]:
        """Return the ids of cases whose replies all have a verdict, and no grade anywhere."""
        case_ids = {case.id for case in self.cases.values() if not case.needs_rubric}
        if existing is None or not case_ids:
            return case_ids
        item = OVERALL_QUALITY.text
        case_ids -= staging.find_cases_with_graded_replies(scratch, existing=existing, item=item)
        return {
            case.id
            for case in map(self.cases.__getitem__, case_ids)
            if not staging.has_grades(
                existing, input_id=case.input_id, context_id=case.context_id, item=item
            )
        }


def read_case(
    fields: Fields, *, case_id: str, rubric: tuple[RubricItem, ...], sources: Sources
) -> Case:
    reference = fields.get_text("reference")
    case = Case(
        id=case_id,
        group=fields.get_text("group").strip(),
        rubric=rubric,
        reference=reference,
        known_input_id=fields.get_text("input_id"),
        known_checks_id=fields.get_text("checks_id")
        or ("" if reference else _compute_checks_id(rubric)),
        known_context_id=fields.get_text("context_id"),
        **read_input(fields),
    )
    if case.known_input_id and not case.known_context_id:
        # An export of format 1 has the system prompt and the scale only in its settings.
        settings = sources.get_settings(fields)
        default_system = str(settings.defaults.get("system") or "")
        case = replace(case, default_system=case.default_system or default_system)
        return replace(case, known_context_id=case.compute_context_id(settings.scale))
    if case.known_input_id or fields.get_text("prompt") or fields.get_text("input"):
        return case

    # The prompt is unknown. `input_id` still pairs a file with its later versions in the gate,
    # while `context_id` restricts the grades to this file.
    input_id = compute_unknown_input_id(sources.path.name, case_id)
    return replace(
        case,
        known_input_id=input_id,
        known_context_id=compute_hash(input_id, sources.file_id),
    )


@lru_cache(maxsize=16)
def _compute_checks_id(rubric: tuple[RubricItem, ...]) -> str:
    """Cached, because without checks or a reference it depends only on `rubric`."""
    return Case(id="", messages=[], rubric=rubric).checks_id


def _hash_text(text: str) -> int:
    """Return 0 for an empty string. The hash is never stored, so the built-in one is enough."""
    return hash(text) if text else 0
