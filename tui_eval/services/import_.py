"""Import files as a new run, add their grades to a stored run, or merge another database."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run, Suite
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.formats.file_type import FileKind, detect_file_kind, explain_unexpected_file_type
from tui_eval.formats.text import guess_legacy_codec, list_encoding_notices
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.grades import matching
from tui_eval.importers.grades.tables import GradeTable
from tui_eval.importers.staging import StagedFile, stage_files
from tui_eval.process.progress import report_progress
from tui_eval.services.options import build_options
from tui_eval.storage import queue, replies, runs
from tui_eval.storage.database import Store, is_sqlite, open_store
from tui_eval.storage.transfer import merge, owners, staging
from tui_eval.storage.transfer.grader_renames import UNNAMED_GRADER
from tui_eval.storage.transfer.merge import Conflict, MergeResult, MergeRules

_TEXT_FILE_KINDS = (None, FileKind.PROMPTFOO_RESULTS, FileKind.BATCH_INPUT, FileKind.BATCH_OUTPUT)


@dataclass(frozen=True, kw_only=True)
class ImportRequest:
    paths: tuple[Path, ...]
    db: Path
    flags: ImportFlags
    rules: MergeRules
    # The suite whose checks and rubrics are applied.
    suite_path: Path | None = None
    # The run that the file's grades belong to.
    run_id: int | None = None
    new_run: bool = False

    @property
    def may_join(self) -> bool:
        """Whether the grades may be added to a stored run, instead of creating a new one."""
        return len(self.paths) == 1 and not (self.new_run or self.suite_path)

    def find_requested_run(self, store: Store) -> Run | None:
        return None if self.run_id is None else runs.get_run(store, self.run_id)


@dataclass(frozen=True, kw_only=True)
class LaterEdit:
    """A run that an in-app edit created after the imported grades' run was exported."""

    run_id: int
    # The number of new grades that do not apply to it.
    unused_grade_count: int
    open_dispute_count: int


@dataclass(frozen=True, kw_only=True)
class JoinedGrades:
    run: Run
    merged: MergeResult
    graders: list[str]
    open_dispute_count: int
    later_edit: LaterEdit | None
    ignored_columns: list[str]
    # Whether the file was read as grades only, and not as replies.
    is_grade_table: bool = False


@dataclass(frozen=True, kw_only=True)
class ImportedRun:
    run: Run
    merged: MergeResult
    reply_count: int
    # The number of grades and notes that were given under another prompt, expected value or scale.
    outdated_count: int
    needs_grading: bool
    later_edit: LaterEdit | None
    notices: Sequence[str]
    ignored_columns: list[str]


@dataclass(frozen=True, kw_only=True)
class MergedDatabase:
    # The local run of which the other database is a copy, if any.
    run: Run | None
    merged: MergeResult
    # The id of the copy's run, if no local run matches it.
    missing_run_id: int | None
    # The number of merged grades that belong to no local run.
    orphan_grade_count: int
    open_dispute_count: int
    later_edit: LaterEdit | None


def import_files(
    request: ImportRequest, *, notify: Callable[[str], None]
) -> JoinedGrades | ImportedRun | MergedDatabase:
    """`notify` receives what must be known even if the import fails: encodings and hosts."""
    databases = [path for path in request.paths if path.is_file() and is_sqlite(path)]
    if request.run_id is not None and not request.may_join:
        raise InputError("--run takes one file of grades, without --suite or --new-run.")
    if databases:
        with explain_unexpected_file_type(databases[0], FileKind.DATABASE):
            _reject_file_flags(databases[0], request)
            return _merge_database(databases[0], db=request.db, rules=request.rules)
    for path in request.paths:
        if request.flags.encoding is None and detect_file_kind(path) in _TEXT_FILE_KINDS:
            for notice in list_encoding_notices(guess_legacy_codec(path)):
                notify(f"{notice} Or give --encoding NAME.")
    if request.may_join and (joined := _join_grade_table(request)):
        return joined
    suite = _load_suite(request.suite_path, notify=notify) if request.suite_path else None
    return _import_replies(request, suite=suite)


# Grades for a stored run


def _join_grade_table(request: ImportRequest) -> JoinedGrades | None:
    """Return None if the file is not a table of grades for a stored run."""
    [path] = request.paths
    table = GradeTable(path, request.flags)
    if not table.is_grade_table:
        return None
    if request.run_id is None and (table.has_unmapped_replies or not request.db.exists()):
        return None
    with open_store(request.db) as store, staging.create_scratch_store() as scratch:
        if table.has_replies and request.run_id is None:
            match = table.find_run_by_outputs(store)
        else:
            match = table.find_run(store, requested_run=request.find_requested_run(store))
        if match is None:
            return None
        table.stage_match(scratch, match)
        with _explain_conflicts(scratch, location_formatters=[lambda line: f"{path}:{line}"]):
            joined = _join_run(store, scratch, run=match.run, rules=request.rules)
    return replace(joined, ignored_columns=table.ignored_columns, is_grade_table=True)


def _join_run(store: Store, scratch: Store, *, run: Run, rules: MergeRules) -> JoinedGrades:
    merged = staging.join_run(store, scratch, rules, run_id=run.id)
    # A grader whom the file did not name has no old name to report.
    renamed = [name for name in merged.renamed if name != UNNAMED_GRADER]
    return JoinedGrades(
        run=run,
        merged=replace(merged, renamed=renamed),
        graders=merge.list_added_graders(store, merged),
        open_dispute_count=_count_open_disputes(store, run),
        later_edit=_find_later_edit(store, merged, exported_run=run, joined_run=run),
        ignored_columns=[],
    )


def _find_run_to_join(store: Store, staged: StagedFile, request: ImportRequest) -> Run | None:
    requested_run = request.find_requested_run(store)
    if requested_run or (request.may_join and staging.has_annotations(staged.scratch)):
        return matching.find_run_of_export(store, staged, requested_run=requested_run)
    return None


def _count_open_disputes(store: Store, run: Run) -> int:
    from tui_eval.reports.load import load_table

    return sum(dispute.is_open for dispute in load_table(store, run).disputes)


def _find_later_edit(
    store: Store, merged: MergeResult, *, exported_run: Run, joined_run: Run | None
) -> LaterEdit | None:
    edited = next(matching.iter_edited_runs(store, suite=exported_run.suite), None)
    if edited is None or not merged.added_count or (joined_run and joined_run.id >= edited.id):
        return None
    return LaterEdit(
        run_id=edited.id,
        unused_grade_count=merge.count_outside_runs(store, merged, run_id=edited.id),
        open_dispute_count=_count_open_disputes(store, edited),
    )


# Files of replies


def _load_suite(path: Path, *, notify: Callable[[str], None]) -> Suite:
    from tui_eval.runner.embeddings.model import describe_embeddings, with_routed_embeddings
    from tui_eval.runner.loop.mcp_listing import create_live_lister
    from tui_eval.suite.loader import load_suite

    # No flag applies, but LLM_BASE_URL may be the endpoint of the embeddings.
    options = build_options()
    # Checks of tool calls need the tools' definitions. No tool is called.
    loaded = load_suite(path, options, list_tools=create_live_lister(path))
    suite = with_routed_embeddings(loaded, options, must_route=True)
    for line in describe_embeddings(suite):
        notify(line)
    return suite


def _import_replies(request: ImportRequest, *, suite: Suite | None) -> JoinedGrades | ImportedRun:
    db = request.db
    with ExitStack() as stack:
        must_exist = request.run_id is not None
        existing = stack.enter_context(open_store(db)) if must_exist or db.exists() else None
        wrap_rows = stack.enter_context(report_progress("Importing", unit="rows"))
        staged = stack.enter_context(
            stage_files(
                *request.paths,
                flags=request.flags,
                suite=suite,
                existing=existing,
                wrap_rows=wrap_rows,
            )
        )
        # Created only now, so that a rejected file leaves no database behind.
        store = existing or stack.enter_context(open_store(db, create=True))
        formatters = [file.format_location for file in staged.files]
        stack.enter_context(_explain_conflicts(staged.scratch, location_formatters=formatters))
        if run := _find_run_to_join(store, staged, request):
            joined = _join_run(store, staged.scratch, run=run, rules=request.rules)
            return replace(joined, ignored_columns=staged.ignored_columns)

        copied = staging.copy_run(store, staged.scratch, request.rules)
        later_edit = None
        if staged.run.settings.origin:
            later_edit = _find_later_edit(
                store, copied.merged, exported_run=staged.run, joined_run=None
            )
        lacks_grades = staged.outdated_count > 0 or not copied.merged.added_count
        return ImportedRun(
            run=replace(staged.run, id=copied.run_id),
            merged=copied.merged,
            reply_count=replies.count_replies(staged.scratch, staged.run.id),
            outdated_count=staged.outdated_count,
            needs_grading=lacks_grades and queue.has_queued_replies(store, copied.run_id),
            later_edit=later_edit,
            notices=staged.notices,
            ignored_columns=[
                name for name in staged.ignored_columns if name not in staged.metadata_names
            ],
        )


# Another database


def _reject_file_flags(path: Path, request: ImportRequest) -> None:
    if len(request.paths) > 1:
        raise InputError(f"{path} is a database. Import it by itself.")
    if not request.may_join or request.run_id is not None or request.flags != ImportFlags():
        raise InputError(
            f"{path} is a database, so --suite, --encoding and the other flags for files "
            "do not apply. Leave them out.",
        )


def _merge_database(path: Path, *, db: Path, rules: MergeRules) -> MergedDatabase:
    if db.exists() and path.samefile(db):
        raise InputError(
            f"{path} is the database that you are importing into. Name the other copy."
        )
    with (
        open_store(path, preserve_file=True) as other,
        other.begin_snapshot(),
        open_store(db) as store,
    ):
        try:
            merged = merge.merge(store, other, rules)
        except merge.MergeConflictError as error:
            found = merge.find_reply(store, error.conflicts[0].ours.reply_hash)
            reply_location = f" in case '{found.case_id}' of run {found.run_id}" if found else ""
            raise _create_conflict_error(
                error.conflicts, location=str(path), reply_location=reply_location
            ) from None
        run = matching.find_run_of_copy(store, other)
        missing_run_id = later_edit = None
        run_ids = runs.list_run_ids(other)
        if owners.is_copy(other) and run_ids:
            exported_run = runs.get_run(other, run_ids[0])
            missing_run_id = None if run else exported_run.id
            later_edit = _find_later_edit(store, merged, exported_run=exported_run, joined_run=run)
        return MergedDatabase(
            run=run,
            merged=merged,
            missing_run_id=missing_run_id,
            orphan_grade_count=merge.count_outside_runs(store, merged),
            open_dispute_count=_count_open_disputes(store, run) if run else 0,
            later_edit=later_edit,
        )


# Conflicts


@contextmanager
def _explain_conflicts(
    scratch: Store,
    *,
    location_formatters: Sequence[Callable[[int], str]],
) -> Iterator[None]:
    """Convert a MergeConflictError to an InputError. Each staged file has a location formatter."""

    try:
        yield
    except merge.MergeConflictError as error:
        file_index, line = staging.locate_grade(scratch, error.conflicts[0].theirs)
        location = location_formatters[file_index](line)
        raise _create_conflict_error(
            error.conflicts, location=location, reply_location=" on this line"
        ) from None


def _create_conflict_error(
    conflicts: list[Conflict], *, location: str, reply_location: str
) -> InputError:
    """`location` names the file, and `reply_location` the reply of the first conflict."""
    ours = conflicts[0].ours
    theirs = conflicts[0].theirs
    grades_differ = format_count(
        len(conflicts), "grade differs from the one", "grades differ from those"
    )
    item = format_one_line(ours.item, 40)
    return InputError(
        f"{location}: {grades_differ} stored under the same name. "
        f"For '{item}'{reply_location}, {ours.grader.name} has {_format_grade(theirs.grade)} "
        f"in the file and {_format_grade(ours.grade)} in the database. Nothing was imported. "
        "If the file's grades are another person's, add --grader NAME. "
        "If they are the same person's corrections, add --later-wins.",
    )


def _format_grade(grade: int | None) -> str:
    return "a grade taken back" if grade is None else str(grade)
