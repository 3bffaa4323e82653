"""Open the files of an import, each with the reader for its format."""

import filecmp
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Suite, SuiteSettings
from tui_eval.domain.text import compute_hash, join_truncated
from tui_eval.formats.columns import FileRow
from tui_eval.formats.file_type import FileKind, detect_file_kind
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.grades.scales import GradeTranslator
from tui_eval.importers.promptfoo_results import iter_promptfoo_rows
from tui_eval.importers.rows.fields import Fields, read_row_fields
from tui_eval.importers.rows.originals import OriginalRows
from tui_eval.importers.rows.settings import read_settings
from tui_eval.importers.rows.tables import CaseIds, TableFile
from tui_eval.storage.database import Store

if TYPE_CHECKING:
    from tui_eval.importers.traces.files import TraceFiles

_MAX_NAMES = 3
_GROUPED_KINDS = (
    FileKind.INSPECT_LOG,
    FileKind.BATCH_INPUT,
    FileKind.BATCH_OUTPUT,
    FileKind.TRACES,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceFile:
    path: Path
    # The run's name if this is the only file.
    name: str
    iter_rows: Callable[[], Iterator[FileRow]]
    has_lines: bool = True

    def format_location(self, line: int) -> str:
        return f"{self.path}:{line}" if self.has_lines else str(self.path)


class Sources:
    """The files of one import. They are reread only for `file_id` and `get_settings`."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        flags: ImportFlags,
        suite: Suite | None = None,
        existing: Store | None = None,
    ) -> None:
        _reject_duplicate_files(paths)
        self.resolved_paths = sorted(str(path.resolve()) for path in paths)
        # The run's path, which does not depend on the order of `paths`.
        self.path = min(paths, key=lambda path: str(path.resolve()))
        self.tables: dict[Path, TableFile] = {}
        self.translator = GradeTranslator(flags)
        self._notices: list[str] = []
        self._trace_files: list[TraceFiles] = []
        self._flags = flags
        self._suite = suite
        self._originals = OriginalRows(existing)
        self._kinds = {path: _detect_kind(path, flags) for path in paths}
        self._settings_by_model: dict[str, SuiteSettings] = {}
        self._has_all_settings = False

        files = list(self._open_inspect_logs())
        files += self._open_batches()
        files += self._open_traces()
        files += self._open_other_files()
        self._reject_unused_flags()
        if flags.by_file:
            files = _add_file_labels(files)
        self.files = sorted(files, key=lambda file: paths.index(file.path))

    @property
    def name(self) -> str:
        return join_truncated(sorted({file.name for file in self.files}), _MAX_NAMES)

    @property
    def notices(self) -> list[str]:
        """They are complete once the rows have been iterated."""
        trace_notices = [notice for files in self._trace_files for notice in files.list_notices()]
        return self._notices + trace_notices

    def iter_rows(self) -> Iterator[FileRow]:
        for file in self.files:
            yield from file.iter_rows()

    # Opening each kind of file

    def _list_paths(self, kind: FileKind) -> list[Path]:
        return [path for path, file_kind in self._kinds.items() if file_kind is kind]

    def _open_inspect_logs(self) -> Iterator[SourceFile]:
        paths = self._list_paths(FileKind.INSPECT_LOG)
        if not paths:
            return
        from tui_eval.importers.inspect.logs import InspectLogs

        logs = InspectLogs(paths, self._flags, has_suite=self._suite is not None)
        self._notices += logs.iter_notices()
        for path in paths:
            rows = partial(logs.iter_rows, path)
            yield SourceFile(path=path, name=logs.get_task(path), iter_rows=rows, has_lines=False)

    def _open_batches(self) -> Iterator[SourceFile]:
        inputs = self._list_paths(FileKind.BATCH_INPUT)
        outputs = self._list_paths(FileKind.BATCH_OUTPUT)
        if inputs and not outputs:
            raise FileKind.BATCH_INPUT.create_error(inputs[0])
        if not outputs:
            return
        from tui_eval.importers.openai_batch import Batches

        batches = Batches(inputs=inputs, outputs=outputs, flags=self._flags)
        if not inputs and not self._suite:
            self._notices.append(
                "A batch's output has no prompts, and leaves out most failed requests. "
                "To have both, import it together with the batch's input file."
            )
        for path in batches.iter_paths_with_rows():
            yield SourceFile(path=path, name=path.stem, iter_rows=partial(batches.iter_rows, path))

    def _open_traces(self) -> Iterator[SourceFile]:
        """Read the files as one, since a trace may span several, unless they are to be compared."""
        paths = sorted(self._list_paths(FileKind.TRACES))
        if not paths:
            return
        from tui_eval.importers.traces.files import TraceFiles

        case_ids = {case.id for case in self._suite.cases} if self._suite else None
        for group in [[path] for path in paths] if self._flags.by_file else [paths]:
            self._trace_files.append(TraceFiles(group, encoding=self._flags.encoding))
            rows = partial(self._trace_files[-1].iter_rows, case_ids)
            yield SourceFile(path=group[0], name=group[0].stem, iter_rows=rows, has_lines=False)

    def _open_other_files(self) -> Iterator[SourceFile]:
        case_ids = CaseIds(self._suite)
        for path, kind in self._kinds.items():
            if kind is FileKind.PROMPTFOO_RESULTS:
                rows = partial(iter_promptfoo_rows, path, self._flags.encoding)
                yield SourceFile(path=path, name=path.stem, iter_rows=rows)
            elif kind not in _GROUPED_KINDS:
                self.tables[path] = TableFile(
                    path,
                    self._flags,
                    case_ids=case_ids,
                    originals=self._originals,
                    translator=self.translator,
                    allow_positional_ids=len(self._kinds) == 1 and self._suite is None,
                )
                yield SourceFile(path=path, name=path.stem, iter_rows=self.tables[path].iter_rows)

    def _reject_unused_flags(self) -> None:
        flags = self._flags
        expects_table = flags.headings or flags.wide or flags.grade_map or flags.rows_expression
        if (expects_table or flags.sheet is not None) and not self.tables:
            raise InputError(
                "--map, --grade-map, --rows, --wide and --sheet are for tables, "
                f"and {self.path} is read as it is. Leave them out."
            )
        if flags.scorers and (self._suite or not self._list_paths(FileKind.INSPECT_LOG)):
            raise InputError("--scorer is for Inspect logs, without --suite. Leave it out.")

    # Values that depend on every row

    @cached_property
    def file_id(self) -> str:
        """A hash of the paths and replies, which sorting or grading the rows does not change."""
        replies = set()
        for row in self.iter_rows():
            fields = read_row_fields(row)
            case_id = fields.get_case_id()
            model = fields.get_text("model").strip()
            steps = [fields.get_text("transcript")] if fields.has_value("transcript") else []
            replies.add(compute_hash(case_id, model, fields.get_text("output"), *steps))
        return compute_hash(*self.resolved_paths, sorted(replies))

    def get_settings(self, fields: Fields) -> SuiteSettings:
        """Return the run settings for an exported row. Any one row of its model may hold them."""
        self._cache_settings(fields)
        model = fields.get_text("model")
        if model not in self._settings_by_model and not self._has_all_settings:
            self._read_all_settings()
        if model in self._settings_by_model:
            return self._settings_by_model[model]
        other_model_settings = iter(self._settings_by_model.values())
        return next(other_model_settings, SuiteSettings())

    def _read_all_settings(self) -> None:
        self._has_all_settings = True
        for row in self.iter_rows():
            try:
                self._cache_settings(read_row_fields(row))
            except InputError as error:
                raise InputError(f"on line {row.line}, {error}") from None

    def _cache_settings(self, fields: Fields) -> None:
        exported = fields.read_object("settings")
        if exported:
            self._settings_by_model[fields.get_text("model")] = read_settings(exported)


def _detect_kind(path: Path, flags: ImportFlags) -> FileKind | None:
    """With --map or --rows, the records of a trace file are the rows of a table."""
    kind = detect_file_kind(path)
    is_mapped = flags.headings or flags.rows_expression
    return None if kind is FileKind.TRACES and is_mapped else kind


def _reject_duplicate_files(paths: Sequence[Path]) -> None:
    for first, second in combinations(paths, 2):
        try:
            is_same = filecmp.cmp(first, second, shallow=False)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}.") from None
        if is_same:
            raise InputError(f"{first} and {second} are the same file, or copies. Name only one.")


def _add_file_labels(files: list[SourceFile]) -> list[SourceFile]:
    stem_counts = Counter(file.path.stem for file in files)
    labelled_files = []
    for file in files:
        label = file.path.stem if stem_counts[file.path.stem] == 1 else str(file.path)
        rows = partial(_iter_labelled_rows, file, label=label)
        labelled_files.append(replace(file, iter_rows=rows))
    return labelled_files


def _iter_labelled_rows(file: SourceFile, *, label: str) -> Iterator[FileRow]:
    for row in file.iter_rows():
        model = Fields(row.values).get_text("model").strip()
        name = f"{model} ({label})" if model else label
        yield row._replace(values=row.values | {"model": name})
