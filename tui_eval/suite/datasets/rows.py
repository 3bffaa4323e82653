"""`Dataset`: the source of a case's rows, either a file or inline in the suite."""

from dataclasses import dataclass
from pathlib import Path

from tui_eval.checks.paths import reject_hidden_file
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import to_json
from tui_eval.formats.columns import ExpectedColumnCounter, FileRow, get_column_name
from tui_eval.formats.file_type import FileKind, explain_unexpected_file_type
from tui_eval.formats.text import GuessedCodecs
from tui_eval.formats.workbooks.sheets import AmbiguousSheetError
from tui_eval.suite.datasets.documents import AmbiguousRowsError, read_source_rows
from tui_eval.suite.syntax.tree import MAX_BYTES, Node, build_row_data


@dataclass(frozen=True, kw_only=True)
class Dataset:
    # The file that contains the rows. For inline rows, the suite file.
    path: Path
    suite_directory: Path
    encoding: str | None
    sheet: str | None
    rows_expression: str | None
    inline_rows: list[Node] | None
    # Updated by `load_rows`.
    guessed_codecs: GuessedCodecs

    @property
    def name(self) -> str:
        return self.path.stem

    def load_rows(self, count_expected_columns: ExpectedColumnCounter) -> list[FileRow]:
        if self.inline_rows is not None:
            if self.sheet is not None:
                raise InputError("these rows are not in a workbook. Remove 'sheet'.")
            if self.rows_expression is not None:
                raise InputError("these rows are not in a file. Remove 'rows'.")
            return [_read_inline_row(node) for node in self.inline_rows]
        reject_hidden_file(self.path, self.suite_directory)
        stream = read_source_rows(
            self.path,
            count_expected_columns=count_expected_columns,
            max_bytes=MAX_BYTES,
            encoding=self.encoding,
            guessed_codecs=self.guessed_codecs,
            sheet=self.sheet,
            rows_expression=self.rows_expression,
        )
        # Rows may be under `cases`, as in a suite.
        try:
            with explain_unexpected_file_type(self.path, FileKind.WORKBOOK, FileKind.SUITE):
                rows = list(stream)
        except AmbiguousSheetError as error:
            raise InputError(f"{error} Name one, like this: sheet: {error.names[0]}") from None
        except AmbiguousRowsError as error:
            example = to_json(error.expressions[0])
            raise InputError(f"{error} Name one, like this: rows: {example}") from None
        if not rows:
            raise InputError(f"{self.path} has no rows.")
        return rows


def _read_inline_row(node: Node) -> FileRow:
    values = {get_column_name(key): value for key, value in build_row_data(node).items()}
    return FileRow(node.line, values, typed=True)
