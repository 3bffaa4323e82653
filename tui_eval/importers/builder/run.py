"""Stage the replies, grades and notes of each row as one run. The first invalid row aborts it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from tui_eval.analysis.case_order import assign_placements, generate_seed
from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import GradeEvent
from tui_eval.domain.reply import Cause, Outcome, Reply, Status, hash_reply
from tui_eval.domain.suite import Run, RunOptions, RunSource, Suite
from tui_eval.domain.text import join_truncated
from tui_eval.domain.transcript import Transcript
from tui_eval.formats.columns import FileRow
from tui_eval.importers.builder.cases import CaseIndex, StagedCase, read_case
from tui_eval.importers.builder.metadata import MetadataIndex
from tui_eval.importers.builder.models import ModelIndex
from tui_eval.importers.builder.replies import ReplyIndex
from tui_eval.importers.grades.events import (
    read_annotations,
    read_grader,
    read_items,
    stage_annotations,
)
from tui_eval.importers.rows.fields import Fields, create_import_error, read_row_fields
from tui_eval.importers.rows.replies import (
    MISSING_CAUSE,
    read_completion,
    read_outcome,
    read_repair,
    read_repeat,
)
from tui_eval.importers.rows.transcripts import check_turns, read_transcript, separate_case_messages
from tui_eval.importers.source import Sources
from tui_eval.storage import runs
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import staging


class RunBuilder:
    def __init__(
        self,
        sources: Sources,
        scratch: Store,
        *,
        suite: Suite | None,
        existing: Store | None,
        metadata: MetadataIndex,
    ) -> None:
        self._sources = sources
        self._paths = [file.path for file in sources.files]
        self._scratch = scratch
        self._suite = suite
        self._existing = existing
        self._metadata = metadata
        paths = sources.resolved_paths
        self._run = runs.create_run(
            scratch,
            suite=Suite(name="", cases=(), path=str(sources.path.resolve())),
            source=RunSource.IMPORT,
            options=RunOptions(imported_files=paths if len(paths) > 1 else []),
            seed=generate_seed(),
            placements={},
        )
        self._writer = staging.ScratchWriter(scratch, self._run.id)
        self.models = ModelIndex(sources, suite=suite)
        self.replies = ReplyIndex()
        self._cases = CaseIndex(
            sources, self._writer, suite=suite, models=self.models, replies=self.replies
        )
        # The keys are the files' columns, in order of first appearance.
        self.columns: dict[str, object] = {}
        # Grades and notes that were given in another context than their case has in this run.
        self.outdated_count = 0
        # By model.
        self.missing_reply_counts = Counter[str]()

    def build(self, wrap_rows: Callable[[Iterator[FileRow]], Iterator[FileRow]]) -> Run:
        with self._scratch.begin_write():
            for file_index, file in enumerate(self._sources.files):
                self._add_file(file_index, wrap_rows(file.iter_rows()))
            self._finish_run()
        return runs.get_run(self._scratch)

    def _add_file(self, file_index: int, rows: Iterator[FileRow]) -> None:
        file = self._sources.files[file_index]
        row = None
        for row in rows:
            try:
                self._add_row(read_row_fields(row), file_index=file_index, line=row.line)
            except InputError as error:
                raise create_import_error(file.format_location(row.line), error) from None
        if row is None:
            raise InputError(f"{file.path} has no rows with case, model and output.")

    def _add_row(self, fields: Fields, *, file_index: int, line: int) -> None:
        file = self._sources.files[file_index]
        self.columns.update(fields.values)
        case_id = fields.get_case_id()
        model = fields.get_text("model").strip()
        if not (case_id and model):
            filled = [name for name, value in fields.values.items() if value not in (None, "")]
            raise InputError(
                f"'{'model' if case_id else 'case'}' is missing or empty. "
                f"A row needs case, model and output, and this one has {join_truncated(filled)}."
            )
        if fields.has_value("transcript"):
            suite_case = self._cases.suite_cases.get(case_id)
            fields = separate_case_messages(fields, suite_case=suite_case)
        items = read_items(fields)
        rubric = None if items is None else tuple(items)
        metadata = self._metadata.read_row(fields)
        case_count = len(self._cases.cases)
        case = self._cases.resolve_case(
            fields, case_id=case_id, model=model, rubric=rubric, metadata=metadata, file=file
        )
        is_first_row = len(self._cases.cases) > case_count
        self._metadata.add_row(metadata, case_id=case.id, is_first_row=is_first_row)
        self.models.add_row(fields, model=model, case_id=case.id, file=file)
        completion = read_completion(fields)
        transcript = read_transcript(fields, completion)
        if metadata:
            output = transcript.completion.output
            self._metadata.add_output(output, metadata, case_id=case.id, model=model)
        reply_hash = hash_reply(
            transcript, input_id=case.input_id, context_id=case.context_id, model=model
        )
        grader = read_grader(fields)
        repeat = self.replies.add_reply(
            reply_hash, case_id=case.id, model=model, repeat=read_repeat(fields), grader=grader
        )
        if repeat is not None:
            transcript, outcome = self._read_result(fields, transcript, case=case)
            reply = Reply(
                case=case.id,
                model=model,
                repeat=repeat,
                reply_hash=reply_hash,
                transcript=transcript,
                outcome=outcome,
                request_id=fields.get_text("request_id"),
                reused_from=fields.read_integer("reused_from"),
            )
            self._writer.add_reply(reply)
            if completion.error_cause == MISSING_CAUSE:
                self.missing_reply_counts[model] += 1

        graded_hash = self._compute_graded_hash(fields, transcript, case=case, model=model)
        annotations = read_annotations(
            fields,
            grader=grader,
            items=items or {},
            rubric=case.rubric,
            reply_hash=graded_hash or reply_hash,
            existing=self._existing,
        )
        stage_annotations(
            self._writer, annotations, paths=self._paths, file_index=file_index, line=line
        )
        if items or any(isinstance(annotation, GradeEvent) for annotation in annotations):
            case.needs_rubric = True
        if graded_hash:
            self.outdated_count += len(annotations)

    def _read_result(
        self, fields: Fields, transcript: Transcript, *, case: StagedCase
    ) -> tuple[Transcript, Outcome]:
        outcome = read_outcome(fields, transcript.completion)
        repair = read_repair(fields) if "repair" in fields.values else None
        if self._suite:
            outcome = self._run_checks(transcript, case_id=case.id, suite=self._suite)
        elif repair:
            transcript = transcript.with_repair(repair)
        if not case.needs_rubric and outcome.status is Status.UNCHECKED:
            case.needs_rubric = outcome.cause != Cause.CHECK_CRASHED
        return transcript, outcome

    def _run_checks(self, transcript: Transcript, *, case_id: str, suite: Suite) -> Outcome:
        # Imported lazily, because only an import with a suite needs the checks' libraries.
        from tui_eval.checks.kinds import similar
        from tui_eval.checks.outcome import mark_check_pending
        from tui_eval.runner.checking import check_and_redact_reply

        case = self._cases.suite_cases[case_id]
        check_turns(transcript, case)
        outcome = check_and_redact_reply(case, transcript, suite)
        return mark_check_pending(outcome) if similar.has_pending_verdict(outcome) else outcome

    def _compute_graded_hash(
        self, fields: Fields, transcript: Transcript, *, case: StagedCase, model: str
    ) -> str | None:
        """Return the hash of an exported reply if its context differs from that of `case`.

        Grades stay with the context that their grader saw, so this run asks for them again.
        """
        input_id = fields.get_text("input_id")
        if not input_id:
            return None
        context_id = fields.get_text("context_id")
        if not context_id:
            exported_case = read_case(fields, case_id="", rubric=(), sources=self._sources)
            context_id = exported_case.known_context_id
        if context_id == case.context_id:
            return None
        return hash_reply(transcript, input_id=input_id, context_id=context_id, model=model)

    def _finish_run(self) -> None:
        """Store what is known only after the last row."""
        self._writer.finish()
        staging.remove_metadata(self._scratch, self._metadata.finish(self.replies))
        self.replies.release_memory()
        self._cases.release_memory()
        scratch = self._scratch
        run = self._run
        without_rubric = self._cases.find_cases_without_rubric(scratch, existing=self._existing)
        staging.remove_rubrics(scratch, run.id, without_rubric)

        has_rubric = {
            case.id: bool(case.rubric) and case.id not in without_rubric
            for case in self._cases.cases.values()
        }
        placements = assign_placements(
            self._cases.compute_grading_order(run.seed),
            has_rubric_by_case_id=has_rubric,
            model_count=len(self.models.models),
            seed=run.seed,
        )

        models = []
        for name, model in self.models.models.items():
            # An export of an unfinished run has fewer replies than were planned.
            planned = max(self.replies.reply_counts[name], self.models.get_planned_count(name))
            models.append((model, planned))
        runs.save_models(scratch, run.id, models)
        runs.save_label(scratch, run.id, self.models.label)

        settings = replace(
            self.models.settings, repeats=self.replies.max_repeat, origin=self.models.origin
        )
        staging.finish_run(
            scratch,
            run_id=run.id,
            name=self.models.suite_name,
            settings=settings,
            options=replace(run.options, cases=self.models.selected_cases),
            placements=placements,
        )
