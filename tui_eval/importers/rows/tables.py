"""Read a spreadsheet or a file of JSON rows as one row per reply, keyed by field name."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Suite
from tui_eval.domain.text import Json, compute_hash
from tui_eval.formats.cells import trim_cell
from tui_eval.formats.columns import FileRow, get_column_name
from tui_eval.formats.file_type import FileKind, explain_unexpected_file_type
from tui_eval.formats.rows import is_workbook
from tui_eval.formats.workbooks.sheets import UnreadableCell
from tui_eval.importers.columns.headings import (
    CASE_COLUMNS,
    ID_COLUMNS,
    PROMPT_COLUMNS,
)
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.flags import KNOWN_COLUMNS, ImportFlags
from tui_eval.importers.grades.scales import GradeTranslator
from tui_eval.importers.rows.conversations import expand_messages_column
from tui_eval.importers.rows.fields import Fields, create_import_error, quote_text
from tui_eval.importers.rows.layout import Layout, ModelColumnDetector, count_expected_columns
from tui_eval.importers.rows.objects import (
    ObjectCellError,
    create_object_error,
    may_have_object,
    unwrap_objects,
)
from tui_eval.importers.rows.originals import OriginalRows
from tui_eval.importers.rows.replies import MISSING_CAUSE
from tui_eval.importers.rows.wide import WideColumns, is_summary_reply, is_summary_row

# A row of JSON may lack a column that later rows have.
_MAX_COLUMN_SCAN_ROWS = 1000
_MAX_HEADING_LENGTH = 1000


class CaseIds:
    """Case ids for rows that have none: the suite's id for the prompt, or else a serial number."""

    def __init__(self, suite: Suite | None) -> None:
        self.has_suite = suite is not None
        self._suite = suite
        self._ids_by_prompt: dict[str, list[str]] = {}
        self._reference_hashes: dict[str, int] = {}

    def resolve_prompt(self, prompt: str, *, reference: str = "") -> str:
        """A `reference` that differs from the first one for `prompt` makes another case."""
        if self._suite:
            return self._find_in_suite(prompt, self._suite)
        key = compute_hash(prompt)
        if reference and self._reference_hashes.setdefault(key, hash(reference)) != hash(reference):
            key = compute_hash(prompt, reference)
        next_id = str(len(self._ids_by_prompt) + 1)
        return self._ids_by_prompt.setdefault(key, [next_id])[0]

    def _find_in_suite(self, prompt: str, suite: Suite) -> str:
        """Match `prompt` to a case's prompt or last message, ignoring whitespace."""
        if not self._ids_by_prompt:
            for case in suite.cases:
                texts = [case.prompt, case.messages[-1].text]
                for key in {compute_hash(text.split()) for text in texts}:
                    self._ids_by_prompt.setdefault(key, []).append(case.id)
        ids = self._ids_by_prompt.get(compute_hash(prompt.split()), [])
        if len(ids) == 1:
            return ids[0]
        count = "several cases" if ids else "no case"
        raise InputError(
            f"the suite has {count} with the prompt {quote_text(prompt)}. Give the row a 'case'."
        )


class TableFile:
    def __init__(
        self,
        path: Path,
        flags: ImportFlags,
        *,
        case_ids: CaseIds,
        originals: OriginalRows,
        translator: GradeTranslator,
        allow_positional_ids: bool,
    ) -> None:
        """`allow_positional_ids` numbers the wide rows that have neither an id nor a prompt."""
        self.ignored_columns: dict[str, None] = {}
        self.skipped_lines: set[int] = set()
        self.notices: list[str] = []
        self._path = path
        self._flags = flags
        self._case_ids = case_ids
        self._originals = originals
        self._translator = translator
        self._allow_positional_ids = allow_positional_ids
        self._mapper = ColumnMapper(flags.headings)
        # These are removed from each row once it is mapped.
        self._removed_columns: list[str] = []
        self._computed_source_columns = [
            name for source in self._mapper.computed.values() for name in source.columns
        ]
        self._wide: WideColumns | None = None
        # Set if the file has no model column, so that it names the model itself.
        self._model_detector: ModelColumnDetector | None = None
        self._has_ids = False
        self._has_prompts = False

    def iter_rows(self) -> Iterator[FileRow]:
        rows = self._open_rows()
        is_mapped = self._mapper.headings or self._removed_columns or self._model_detector
        is_plain = self._has_ids and not (is_mapped or self._wide or is_workbook(self._path))
        translate_row = self._translator.translate_row
        restore_row = self._originals.restore_row
        flags = replace(self._flags, headings=self._mapper.headings)
        row = None
        for position, row in enumerate(rows, start=1):
            if not row.typed and _is_repeated_header(row):
                self.skipped_lines.add(row.line)
                continue
            try:
                if is_plain and "messages" not in row.values and not may_have_object(row.values):
                    replies: Iterable[Json] = [row.values]
                else:
                    replies = self._iter_replies(row, position=position)
                for values in replies:
                    translated = translate_row(values, path=self._path, line=row.line)
                    is_same = translated is row.values
                    yield restore_row(row if is_same else FileRow(row.line, translated, row.typed))
            except ObjectCellError as error:
                location = f"{self._path}:{row.line}"
                raise create_object_error(
                    error, row, location=location, mapper=self._mapper, flags=flags
                ) from None
            except InputError as error:
                raise create_import_error(f"{self._path}:{row.line}", error) from None
        if row and self._model_detector:
            self._model_detector.validate(row, path=self._path, flags=flags)

    # The file's columns

    def _open_rows(self) -> Iterator[FileRow]:
        """Return the unmapped rows, after reading enough of them to validate the columns."""
        flags = self._flags
        layout = Layout(self._path, flags, allow_positional_ids=self._allow_positional_ids)
        rows = layout.mapper.read_rows(
            self._path,
            count_expected_columns,
            encoding=flags.encoding,
            sheet=flags.sheet,
            rows_expression=flags.rows_expression,
            required_columns=[*layout.mapper.columns.values(), *map(get_column_name, flags.wide)],
        )
        first_rows = []
        expected = [FileKind.WORKBOOK] if is_workbook(self._path) else []
        with explain_unexpected_file_type(self._path, *expected):
            for row in islice(rows, _MAX_COLUMN_SCAN_ROWS):
                first_rows.append(row)
                layout.add_row(row)
                if layout.is_complete:
                    break
            if first_rows:
                layout.resolve(first_rows[0])
                self._apply_layout(layout)
        return chain(first_rows, rows)

    def _apply_layout(self, layout: Layout) -> None:
        flags = self._flags
        self._mapper = layout.mapper
        self.notices = layout.notices
        self._translator.is_mapped |= "grade" in layout.inferred
        fields = layout.fields
        self._has_ids = not fields.isdisjoint(ID_COLUMNS)
        self._has_prompts = not fields.isdisjoint(PROMPT_COLUMNS)
        used_columns = layout.list_used_columns()
        # A column that a source reads is not metadata too.
        sources = set(self._mapper.list_source_columns()).difference(KNOWN_COLUMNS, flags.headings)
        sources.difference_update(map(get_column_name, flags.wide))
        self._removed_columns = [
            name for name in [*sources, *layout.unread_columns] if name in fields
        ]
        # The file's column of a mapped field's name is shadowed.
        for name in [*self._mapper.columns, *self._mapper.computed, *layout.unread_columns]:
            if name in layout.headings and name not in (*used_columns, "order"):
                self.ignored_columns[name] = None
        if flags.wide:
            self._wide = WideColumns(
                flags.wide, headings=layout.headings, mapped_fields=flags.headings
            )
            if not fields >= set(map(get_column_name, flags.wide)):
                raise InputError("--map and --wide name the same column. Leave one out.")
        elif "model" not in fields and not flags.by_file:
            other_columns = sorted(fields.difference(KNOWN_COLUMNS, self._removed_columns))
            self._model_detector = ModelColumnDetector([] if "repeat" in fields else other_columns)
            self.notices.append(f"{self._path} has no column 'model', so it names the model.")

    # One row

    def _map_row(self, row: FileRow) -> Json:
        for name in self._computed_source_columns:
            if isinstance(row.values.get(name), UnreadableCell):
                raise InputError(row.values[name])
        values = self._mapper.map_row(row.values)
        for name in self._removed_columns:
            values.pop(name, None)
        for name, value in values.items():
            if isinstance(value, UnreadableCell):
                if name in (self._wide.read_columns if self._wide else KNOWN_COLUMNS):
                    raise InputError(value)
                values[name] = ""
        if may_have_object(values):
            computed = self._mapper.computed
            fields = [
                field
                for field in ("prompt", "output")
                if not (field in computed and computed[field].is_template)
            ]
            has_suite = self._case_ids.has_suite
            return unwrap_objects(values, fields=fields, typed=row.typed, has_suite=has_suite)
        return values

    def _iter_replies(self, row: FileRow, *, position: int) -> Iterator[Json]:
        values = self._map_row(row)
        wide = self._wide
        if wide is None:
            if self._model_detector and is_summary_reply(values):
                self.skipped_lines.add(row.line)
                return
            values = self._add_case_id(values)
            if self._model_detector:
                self._model_detector.add_row(values)
                values["model"] = values.get("model") or self._path.stem
            yield values
            return
        replies = list(wide.iter_replies(values, typed=row.typed))
        if self._is_non_case_row(values, replies):
            self.skipped_lines.add(row.line)
            return
        shared = wide.get_shared_values(values)
        for name in values:
            if name not in wide.read_columns and name not in shared:
                self.ignored_columns[name] = None
        if self._has_ids or self._has_prompts:
            shared = self._add_case_id(shared)
        else:
            shared["case"] = str(position)
        for reply in replies:
            yield shared | reply

    def _is_non_case_row(self, values: Json, replies: list[Json]) -> bool:
        """Return whether a wide row is a subheading, a comment or a row of totals.

        With a single model, an empty cell beside a prompt is a missing reply instead.
        """
        if len(replies) > 1 and all(reply.get("cause") == MISSING_CAUSE for reply in replies):
            return True
        if any("transcript" in reply or str(reply["output"]).strip() for reply in replies):
            return False
        names = PROMPT_COLUMNS if self._has_prompts else CASE_COLUMNS
        label = " ".join(map(Fields(values).get_text, names)).strip()
        return not label or is_summary_row(replies, label=label)

    def _add_case_id(self, values: Json) -> Json:
        if "messages" in values:
            values = expand_messages_column(values, may_hold_output=self._wide is None)
        fields = Fields(values)
        if self._has_ids or any(map(fields.get_text, ID_COLUMNS)):
            return values
        prompt = trim_cell(fields.get_text("prompt"))
        if not prompt:
            raise InputError("the row has no prompt, and the file has no 'case' column.")
        # Between models, a different reference is more likely a mistake than another case.
        reference = fields.get_text("reference").strip() if self._model_detector else ""
        case_id = self._case_ids.resolve_prompt(prompt, reference=reference)
        return values | {"prompt": prompt, "case": case_id}


def _is_repeated_header(row: FileRow) -> bool:
    """Return whether each cell is its own heading, as where two files were concatenated."""
    for name, cell in row.values.items():
        if len(cell) > _MAX_HEADING_LENGTH or get_column_name(cell) != name:
            return False
    return True
