"""Read rows from any file, including a YAML or JSON document that has them under a key."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.columns import ExpectedColumnCounter, FileRow, get_column_name
from tui_eval.formats.expressions import evaluate_expression, quote_key
from tui_eval.formats.file_type import FileKind, detect_file_kind
from tui_eval.formats.rows import MAX_ROW_CHARACTERS, build_typed_row, iter_json_items, read_rows
from tui_eval.formats.text import GuessedCodecs, open_text
from tui_eval.suite.syntax.tree import MAX_BYTES, Node, build_row_data, parse_json, parse_yaml

YAML_SUFFIXES = (".yaml", ".yml")
_DOTTED_PATH = re.compile(r"\w+(\.\w+)*", re.ASCII)
WHOLE_DOCUMENT = "@"
# Rows under a key such as `cases` are detected as one of these.
_KINDS_WITH_ROWS = (FileKind.SUITE, FileKind.PROMPTFOO_CONFIG, FileKind.BATCH_INPUT)


class AmbiguousRowsError(InputError):
    """Several lists could be the rows. `expressions` has the most likely one first."""

    def __init__(self, path: Path, expressions: list[str]) -> None:
        super().__init__(f"{path} has several lists of rows: {join_truncated(expressions)}.")
        self.expressions = expressions


def is_document(path: Path, encoding: str | None) -> bool:
    """Return whether `path` is YAML, or a .json file with one object (not an array or lines)."""
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in YAML_SUFFIXES
    with open_text(path, encoding=encoding) as file:
        lines = filter(str.strip, iter(partial(file.readline, MAX_ROW_CHARACTERS), ""))
        first_line, second_line, *_ = [*islice(lines, 2), "", ""]
    is_json_lines = first_line.rstrip().endswith("}") and second_line.lstrip().startswith("{")
    return first_line.lstrip().startswith("{") and not is_json_lines


def read_source_rows(
    path: Path,
    count_expected_columns: ExpectedColumnCounter,
    *,
    rows_expression: str | None,
    encoding: str | None,
    sheet: str | None,
    max_bytes: int | None = None,
    guessed_codecs: GuessedCodecs | None = None,
    required_columns: Collection[str] = (),
) -> Iterator[FileRow]:
    """Like `read_rows`, but `path` may be a document, whose rows are at `rows_expression`."""
    if sheet is not None or (rows_expression is None and not is_document(path, encoding)):
        if rows_expression is not None:
            raise InputError(f"{path}: give a sheet or an expression for the rows, not both.")
        yield from read_rows(
            path,
            count_expected_columns,
            max_bytes,
            encoding=encoding,
            guessed_codecs=guessed_codecs,
            sheet=sheet,
            required_columns=required_columns,
        )
        return
    if path.suffix.lower() not in (".json", *YAML_SUFFIXES):
        raise InputError(f"{path}: an expression for the rows needs a .json or .yaml file.")
    is_streamed = max_bytes is None and path.suffix.lower() == ".json"
    if is_streamed and rows_expression and _DOTTED_PATH.fullmatch(rows_expression):
        has_rows = False
        with open_text(path, encoding=encoding, guessed_codecs=guessed_codecs) as file:
            for line, item in iter_json_items(path, file, f"{rows_expression}.item"):
                has_rows = True
                yield build_typed_row(item, path=path, line=line)
        if has_rows:
            return
    document = RowDocument(path, encoding=encoding, guessed_codecs=guessed_codecs)
    yield from document.iter_rows(rows_expression or document.find_rows(count_expected_columns))


class RowDocument:
    """A YAML or JSON file in memory."""

    def __init__(
        self, path: Path, *, encoding: str | None, guessed_codecs: GuessedCodecs | None = None
    ) -> None:
        with open_text(
            path, max_bytes=MAX_BYTES, encoding=encoding, guessed_codecs=guessed_codecs
        ) as file:
            parse = parse_json if path.suffix.lower() == ".json" else parse_yaml
            root = parse(file.read(), path=path)
        self._path = path
        # By id() of each object: its line, and the innermost list item that contains it.
        self._origins: dict[int, tuple[int, Json | None]] = {}
        # The column names in each list of objects, by the expression for that list.
        self._columns_by_list: dict[str, set[str]] = {}
        self.value = self._convert_node(root, expression="", parent=None)

    def _convert_node(self, node: Node, *, expression: str, parent: Json | None) -> Any:
        if isinstance(node.value, str):
            return build_row_data(node)
        if isinstance(node.value, list):
            return [
                self._convert_node(item, expression=f"{expression}[]", parent=parent)
                for item in node.value
            ]
        mapping: Json = {}
        self._origins[id(mapping)] = node.line, parent
        if expression.endswith("[]"):
            parent = mapping
            columns = self._columns_by_list.setdefault(expression, set())
            columns.update(map(get_column_name, node.value))
        for key, child in node.value.items():
            child_expression = f"{expression}.{quote_key(key)}".removeprefix(".")
            mapping[key] = self._convert_node(child, expression=child_expression, parent=parent)
        return mapping

    def find_rows(self, count_expected_columns: ExpectedColumnCounter) -> str:
        """Return the expression for the only list that has expected columns, or the only list."""
        if not isinstance(self.value, dict):
            return WHOLE_DOCUMENT
        if (kind := detect_file_kind(self._path)) and kind not in _KINDS_WITH_ROWS:
            raise kind.create_error(self._path)
        scores = {
            expression: count_expected_columns(columns)
            for expression, columns in self._columns_by_list.items()
        }
        best_score = max(scores.values(), default=0)
        own_score = count_expected_columns(list(map(get_column_name, self.value)))
        if not scores or own_score >= max(best_score, 1):
            return WHOLE_DOCUMENT
        candidates = []
        lowest_score = min(scores.values())
        for expression in sorted(scores, key=lambda name: -scores[name]):
            # A list inside the rows, such as their messages, is no candidate.
            outer_lists = [expression[: match.start()] for match in re.finditer(r"\.", expression)]
            score = scores[expression]
            is_nested = any(scores.get(outer, lowest_score - 1) >= score for outer in outer_lists)
            if not is_nested and (score or not best_score):
                candidates.append(_shorten_expression(expression))
        if len(candidates) > 1:
            raise AmbiguousRowsError(self._path, candidates)
        return candidates[0]

    def iter_rows(self, expression: str) -> Iterator[FileRow]:
        """Yield each row, with the scalar fields of the list items that contain it."""
        items = evaluate_expression(expression, self.value)
        if expression == WHOLE_DOCUMENT and not isinstance(items, list):
            items = _transpose_columns(items) or [items]
        if not isinstance(items, list):
            lists = join_truncated(list(map(_shorten_expression, self._columns_by_list)))
            raise InputError(
                f"{self._path} has no list at '{expression}'. Its lists of rows: {lists or 'none'}."
            )
        for item in items:
            line, parent = self._origins.get(id(item), (1, None))
            row = build_typed_row(item, path=self._path, line=line)
            while parent is not None:
                for key, value in parent.items():
                    if not isinstance(value, dict | list):
                        row.values.setdefault(get_column_name(key), value)
                _, parent = self._origins[id(parent)]
            yield row._replace(headings=[*item, *list(row.values)[len(item) :]])


def _transpose_columns(document: Any) -> list[Json]:
    """Return the rows of a table that is stored by column, as pandas writes one, or else none."""
    columns = list(document.values()) if isinstance(document, dict) else []
    if all(isinstance(column, dict) and "".join(column).isdigit() for column in columns):
        indexes = {tuple(column) for column in columns}
        columns = [list(column.values()) for column in columns] if len(indexes) == 1 else []
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return []
    if len(columns) < 2 or not any(isinstance(cell, str) for column in columns for cell in column):
        return []
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _shorten_expression(expression: str) -> str:
    """Remove a final [] that flattens nothing."""
    return expression.removesuffix("[]") if expression.count("[]") == 1 else expression
