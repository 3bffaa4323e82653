"""Read a table of grades, and match its rows to the replies of a stored run.

A grade must never be stored for a reply that its grader did not see, so any ambiguity is an error.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.fingerprints import STEP_COLUMNS
from tui_eval.domain.grade import UNDATED, GradeEvent, Grader, Note
from tui_eval.domain.reply import ERROR, Reply
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.cells import is_reformatted
from tui_eval.formats.columns import FileRow, get_column_name
from tui_eval.formats.file_type import FileKind, detect_file_kind
from tui_eval.formats.workbooks.sheets import UnreadableCell
from tui_eval.importers.columns.headings import ID_COLUMNS, iter_usual_columns
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.grades.events import Annotation, read_grade, read_grader, stage_annotations
from tui_eval.importers.grades.matching import iter_runs_newest_first
from tui_eval.importers.grades.scales import GradeTranslator
from tui_eval.importers.rows.fields import Fields, create_import_error, quote_text
from tui_eval.importers.rows.replies import read_repeat
from tui_eval.importers.rows.transcripts import has_same_steps
from tui_eval.storage import replies, stored_cases
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import staging

_READ_COLUMNS = (
    *ID_COLUMNS,
    "model",
    "repeat",
    "item",
    "grade",
    "note",
    "grader",
    "grader_kind",
    "prompt",
    "output",
    *STEP_COLUMNS,
)
# These may have been shown to the grader, and are ignored without a warning.
_CONTEXT_COLUMNS = ("group", "reference", "metadata")
# A file with any of these is a file of replies.
_REPLY_COLUMNS = ("input_id", "items", "messages", "tool_calls", "status", "error")
# A row of JSON may lack a column that later rows have.
_MAX_COLUMN_SCAN_ROWS = 100
_RUN_OPTION_HINT = "Name the run that was graded with --run N; `tui-eval history` lists them."


class _ReplyNotFoundError(InputError):
    """The run has no reply that matches a row."""


class _TableRow(NamedTuple):
    line: int
    case_id: str
    model: str
    repeat: int | None
    prompt: str
    # None if the table has no such column.
    output: str | None
    # The row's values, from which its transcript and context are read.
    fields: Fields
    item: str
    # None if the row has only a note.
    grade: int | None
    note: str
    grader: Grader


class TableMatch(NamedTuple):
    """The result of matching a table to one run."""

    run: Run
    # The line and the annotations of each row that matched.
    rows: list[tuple[int, list[Annotation]]]
    # That of the first row with no reply, or else of the first invalid row.
    error: InputError | None
    has_every_reply: bool
    # Those of `STEP_COLUMNS` that are needed to identify the matched replies.
    step_columns: set[str]


class GradeTable:
    def __init__(self, path: Path, flags: ImportFlags) -> None:
        self.path = path
        self.columns: dict[str, None] = {}
        self._flags = flags
        self._mapper = ColumnMapper(flags.headings)
        if flags.wide or flags.by_file or flags.scorers or not path.is_file():
            return
        if detect_file_kind(path) in (None, FileKind.WORKBOOK):
            # Whichever reader then reads the whole file reports the error.
            with suppress(InputError):
                for row in islice(self._iter_mapped_rows(), _MAX_COLUMN_SCAN_ROWS):
                    if not row.typed and not flags.headings:
                        break

    @property
    def is_grade_table(self) -> bool:
        """Whether the file has the columns of a table of grades. It may have 'output' too."""
        columns = self.columns.keys()
        if not columns.isdisjoint(_REPLY_COLUMNS) or "model" not in columns:
            return False
        return not columns.isdisjoint(ID_COLUMNS) and not columns.isdisjoint(("grade", "note"))

    @property
    def has_replies(self) -> bool:
        return "output" in self.columns or "transcript" in self.columns

    @property
    def has_unmapped_replies(self) -> bool:
        """Whether the replies are under another usual heading than 'output'."""
        return not self.has_replies and any(iter_usual_columns("output", self.columns))

    @property
    def ignored_columns(self) -> list[str]:
        return [name for name in self.columns if name not in (*_READ_COLUMNS, *_CONTEXT_COLUMNS)]

    def find_run(self, store: Store, *, requested_run: Run | None) -> TableMatch:
        """Match the table to `requested_run`, or else to the only run that it can belong to."""
        rows = list(self._iter_rows())
        if not rows:
            raise InputError(f"{self.path} has no 'output' to make a run of, and no grade or note.")
        if requested_run:
            return _require_no_error(self._match_run(store, requested_run, rows))
        if self.ignored_columns:
            # One of them may hold different replies from the stored ones.
            raise InputError(
                f"{self.path} has no column 'output', and has the unknown columns "
                f"{join_truncated(self.ignored_columns)}. Nothing was imported. "
                "If it holds replies, add --map output=HEADING. "
                "If it holds grades of a run here, name that with --run N.",
            )
        matches = self._match_runs(store, iter_runs_newest_first(store), rows)
        if not matches:
            raise InputError(f"{self.path} has only grades, and {store.path} has no run for them.")
        complete_matches = [match for match in matches if match.has_every_reply]
        if not complete_matches:
            closest = max(matches, key=lambda match: len(match.rows))
            raise InputError(f"{closest.error} {_RUN_OPTION_HINT}")
        match = _require_no_error(complete_matches[0])
        if staging.has_deleted_runs(store):
            raise InputError(
                f"{self.path} fits run {match.run.id}, but its grades could be of a run that has "
                f"been deleted, or replaced by an edit. Nothing was imported. {_RUN_OPTION_HINT}",
            )
        return match

    def find_run_by_outputs(self, store: Store) -> TableMatch | None:
        """Match a table with 'output' to a run that tui-eval made. None means a new run."""
        if self.ignored_columns:
            return None
        try:
            first_rows = list(islice(self._iter_rows(), 1))
            candidates = []
            for run in iter_runs_newest_first(store) if first_rows else ():
                is_native = run.source != RunSource.IMPORT or run.settings.origin
                if is_native and self._match_run(store, run, first_rows).has_every_reply:
                    candidates.append(run)
            rows = list(self._iter_rows()) if candidates else []
        except InputError:
            return None
        for match in self._match_runs(store, candidates, rows):
            if not match.has_every_reply:
                continue
            if missing_columns := sorted(match.step_columns - self.columns.keys()):
                raise InputError(
                    f"{self.path} has the final answers of run {match.run.id}, but no column "
                    f"'{missing_columns[0]}', so its grades could be of other steps that end in "
                    f"the same answers. Nothing was imported. {_RUN_OPTION_HINT}"
                )
            return _require_no_error(match)
        return None

    def stage_match(self, scratch: Store, match: TableMatch) -> None:
        """Write the grades and notes of `match` to `scratch`, from which they can be merged."""
        writer = staging.ScratchWriter(scratch, match.run.id)
        with scratch.begin_write():
            for line, annotations in match.rows:
                try:
                    stage_annotations(
                        writer, annotations, paths=[self.path], file_index=0, line=line
                    )
                except InputError as error:
                    raise create_import_error(f"{self.path}:{line}", error) from None
            writer.finish()

    def _iter_mapped_rows(self) -> Iterator[FileRow]:
        """Yield every row, and add its columns to `columns`."""
        rows = self._mapper.read_rows(
            self.path,
            lambda names: len(set(names).intersection(_READ_COLUMNS)),
            encoding=self._flags.encoding,
            sheet=self._flags.sheet,
            rows_expression=self._flags.rows_expression,
        )
        for row in rows:
            headings = dict.fromkeys(map(get_column_name, filter(str.strip, row.headings)))
            self._mapper.resolve_columns(headings)
            values = self._mapper.map_row(headings | row.values)
            self.columns.update(dict.fromkeys(values))
            yield row._replace(values=values)

    def _iter_rows(self) -> Iterator[_TableRow]:
        """Yield the rows that have a grade or a note."""
        translator = GradeTranslator(self._flags)
        for file_row in self._iter_mapped_rows():
            try:
                values = translator.translate_row(
                    file_row.values, path=self.path, line=file_row.line
                )
                row = _parse_row(values, line=file_row.line)
            except InputError as error:
                raise create_import_error(f"{self.path}:{file_row.line}", error) from None
            if row:
                yield row
        translator.validate(self.path)

    def _match_runs(
        self, store: Store, candidates: Iterable[Run], rows: Sequence[_TableRow]
    ) -> list[TableMatch]:
        """Raise InputError if `rows` match two runs whose replies or items differ."""
        matches = []
        first_complete = None
        for run in candidates:
            match = self._match_run(store, run, rows)
            matches.append(match)
            if not match.has_every_reply:
                continue
            first_complete = first_complete or match
            if match.rows != first_complete.rows:
                raise InputError(
                    f"{self.path} fits both run {run.id} and run {first_complete.run.id}, "
                    f"which differ. Nothing was imported. {_RUN_OPTION_HINT}",
                )
        return matches

    def _match_run(self, store: Store, run: Run, rows: Iterable[_TableRow]) -> TableMatch:
        matched_rows = []
        first_error = None
        step_columns: set[str] = set()
        for row in rows:
            try:
                case, reply = _find_reply(store, run, row)
                matched_rows.append((row.line, _build_annotations(row, case, reply.reply_hash)))
                if len(reply.transcript.serialize_messages()) > 1:
                    step_columns.add("transcript")
                if reply.transcript.context:
                    step_columns.add("context")
            except InputError as error:
                row_error = create_import_error(
                    f"{self.path}:{row.line}", f"in run {run.id}, {error}"
                )
                if isinstance(error, _ReplyNotFoundError):
                    return TableMatch(
                        run,
                        matched_rows,
                        row_error,
                        has_every_reply=False,
                        step_columns=step_columns,
                    )
                first_error = first_error or row_error
        return TableMatch(
            run, matched_rows, first_error, has_every_reply=True, step_columns=step_columns
        )


def _require_no_error(match: TableMatch) -> TableMatch:
    if match.error:
        raise match.error
    return match


def _parse_row(values: Json, *, line: int) -> _TableRow | None:
    for name in _READ_COLUMNS:
        if isinstance(values.get(name), UnreadableCell):
            raise InputError(values[name])
    fields = Fields(values)
    grade = read_grade(fields)
    note = fields.get_text("note").strip()
    if grade is None and not note:
        return None
    case_id = fields.get_case_id()
    model = fields.get_text("model").strip()
    if not (case_id and model):
        raise InputError("a grade or a note needs a 'case' and a 'model'.")
    if not values.get("output") and fields.has_value("transcript"):
        fields = Fields({name: value for name, value in values.items() if name != "output"})
    return _TableRow(
        line=line,
        case_id=case_id,
        model=model,
        repeat=read_repeat(fields),
        prompt=fields.get_text("prompt"),
        output=fields.get_text("output") if "output" in fields.values else None,
        fields=fields,
        item=fields.get_text("item").strip(),
        grade=grade,
        note=note,
        grader=read_grader(fields),
    )


def _find_reply(store: Store, run: Run, row: _TableRow) -> tuple[Case, Reply]:
    """Return the one reply in `run` that `row` describes, and its case."""
    if row.model not in run.model_names:
        hint = format_suggestion(row.model, run.model_names)
        raise _ReplyNotFoundError(f"there is no model '{row.model}'. {hint}")
    case_replies = replies.iter_replies(store, run.id, case=row.case_id, repeat=row.repeat)
    candidates = [reply for reply in case_replies if reply.model == row.model]
    case_label = f"case '{row.case_id}'"
    if row.repeat:
        case_label += f", repeat {row.repeat}"
    if not candidates:
        raise _ReplyNotFoundError(f"{row.model} has no reply to {case_label}.")
    case, _ = stored_cases.load_placed_case(store, run.id, row.case_id)
    if row.prompt.strip() and not is_reformatted(case.prompt, displayed=row.prompt):
        raise _ReplyNotFoundError(f"{case_label} has another prompt.")
    candidates = _filter_by_output(candidates, row.output)
    if not candidates:
        raise _ReplyNotFoundError(f"{row.model} gave another output to {case_label}.")
    candidates = [
        reply for reply in candidates if has_same_steps(row.fields, reply.transcript, case)
    ]
    if not candidates:
        raise _ReplyNotFoundError(
            f"{row.model} has another transcript or context for {case_label}."
        )

    candidates = [reply for reply in candidates if reply.outcome.status != ERROR]
    hashes = {reply.reply_hash for reply in candidates}
    if not hashes:
        raise InputError(
            f"the call of {row.model} for {case_label} failed, so it has no reply to grade."
        )
    if len(hashes) > 1:
        raise InputError(
            f"{row.model} has {len(hashes)} different replies to {case_label}. "
            "Say which in a 'repeat' column.",
        )
    return case, candidates[0]


def _build_annotations(row: _TableRow, case: Case, reply_hash: str) -> list[Annotation]:
    annotations: list[Annotation] = []
    if row.note:
        annotations.append(
            Note(reply_hash=reply_hash, grader=row.grader.name, note=row.note, at=UNDATED)
        )
    if row.grade is not None:
        item = _find_item_text(case, row.item)
        annotations.append(GradeEvent(reply_hash, item, row.grader, row.grade, UNDATED))
    return annotations


def _filter_by_output(candidates: list[Reply], output: str | None) -> list[Reply]:
    """Prefer an exact match to one that a spreadsheet could have reformatted."""
    if output is None:
        return candidates
    exact = [reply for reply in candidates if reply.completion.output == output]
    return exact or [
        reply for reply in candidates if is_reformatted(reply.completion.output, displayed=output)
    ]


def _find_item_text(case: Case, item: str) -> str:
    """Return the rubric text that matches `item`, ignoring letter case and whitespace."""
    texts = [rubric_item.text for rubric_item in case.rubric]
    if not texts:
        raise InputError(f"case '{case.id}' has no rubric, so it takes no grade.")
    if item in texts:
        return item
    tokens = item.casefold().split()
    matching_texts = [text for text in texts if not item or text.casefold().split() == tokens]
    if len(matching_texts) == 1:
        return matching_texts[0]
    listed = join_truncated(list(map(quote_text, texts)))
    if not item:
        raise InputError(
            f"case '{case.id}' has several rubric items. Say which in an 'item' column: {listed}.",
        )
    raise InputError(f"case '{case.id}' has no rubric item {quote_text(item)}. It has {listed}.")
