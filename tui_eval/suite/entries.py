"""Build the cases of every entry in a suite and its edits file, and record their origins."""

from collections.abc import Iterator
from pathlib import Path

from tui_eval.domain.case import OVERALL_QUALITY
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.text import GuessedCodecs
from tui_eval.suite.case_ids import IdGenerator
from tui_eval.suite.cases import build_case, build_row_cases, validate_case_fields
from tui_eval.suite.datasets.rows import Dataset
from tui_eval.suite.document import SuiteDocument
from tui_eval.suite.edits.file import EditKind, LocatedEdits
from tui_eval.suite.edits.fingerprints import CaseAndRow
from tui_eval.suite.edits.source_locations import CaseOrigin
from tui_eval.suite.fields.defaults import Defaults
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.fields.tools import ToolLister
from tui_eval.suite.problems import InvalidFieldError, format_duplicate_id_message


class EntryExpander:
    """Expands case entries into cases. An invalid entry is reported to `document` and skipped."""

    def __init__(self, document: SuiteDocument, defaults: Defaults, list_tools: ToolLister) -> None:
        self._document = document
        self._list_tools = list_tools
        self._defaults = defaults
        self.origins: dict[str, CaseOrigin] = {}
        self.schemas = SchemaLoader(document.path.parent)
        self.dataset_paths: list[Path] = []
        self.dataset_codecs: GuessedCodecs = {}

    def iter_suite_entries(self) -> Iterator[list[CaseAndRow]]:
        """Yield the cases of each entry under `cases`."""
        id_generator = IdGenerator()
        for index, entry in enumerate(self._document.config["cases"]):
            if self._document.is_invalid("cases", index):
                continue
            try:
                fields = self._defaults.apply_to(entry)
                validate_case_fields(fields)
                dataset = self._resolve_dataset(fields, index=index)
                if dataset is None and "id" not in fields:
                    entry["id"] = fields["id"] = id_generator.generate_id(fields)
                cases: list[CaseAndRow]
                if dataset is None:
                    cases = [
                        (
                            build_case(
                                fields, self.schemas, self._document.files, self._list_tools
                            ),
                            None,
                        )
                    ]
                else:
                    cases = build_row_cases(
                        fields, self.schemas, self._document.files, self._list_tools, dataset
                    )
            except InvalidFieldError as error:
                is_inherited = error.path and error.path[0] not in entry
                parent_path = ("defaults",) if is_inherited else ("cases", index)
                self._document.report_error(str(error), *parent_path, *error.path)
                continue
            self._record_origins(cases, index=index, dataset=dataset)
            if dataset is not None:
                self._warn_of_unchecked_rows(cases, fields=fields)
            yield cases

    def build_added_cases(self, edits: LocatedEdits) -> list[CaseAndRow]:
        added = [(edit, node) for edit, node in edits if edit.kind is EditKind.ADDED]
        if not added:
            return []
        problems = self._document.problems
        defaults, stripped_keys = self._defaults.strip_row_dependencies()
        cases: list[CaseAndRow] = []
        for edit, node in added:
            if edit.case_id in self.origins:
                problems.add(node, f"the suite already has a case '{edit.case_id}'.")
                continue
            try:
                fields = defaults.apply_to(edit.fields)
                validate_case_fields(fields)
                cases.append(
                    (build_case(fields, self.schemas, self._document.files, self._list_tools), None)
                )
            except InvalidFieldError as error:
                problems.add(node.find_nearest(*error.path), str(error))
                continue
            self.origins[edit.case_id] = CaseOrigin(entry=node)
        for key in ("expected", "checks", "rubric"):
            if key in stripped_keys and any(key not in edit.fields for edit, _ in added):
                self._document.warnings.append(
                    f"added cases have no row, so the templates in the default '{key}' are "
                    f"skipped. Give them their own '{key}'."
                )
        return cases

    def _resolve_dataset(self, fields: Json, *, index: int) -> Dataset | None:
        if "dataset" not in fields:
            return None
        root = self._document.root
        node = root.find_node("cases", index, "dataset") or root.find_nearest("defaults", "dataset")
        inline_rows = node.value if isinstance(node.value, list) else None
        directory = self._document.path.parent
        path = directory / fields["dataset"] if inline_rows is None else self._document.path
        self.dataset_paths.append(path)
        return Dataset(
            path=path,
            suite_directory=directory,
            encoding=fields.get("encoding"),
            sheet=fields.get("sheet"),
            rows_expression=fields.get("rows"),
            inline_rows=inline_rows,
            guessed_codecs=self.dataset_codecs,
        )

    def _record_origins(
        self, cases: list[CaseAndRow], *, index: int, dataset: Dataset | None
    ) -> None:
        entry = self._document.root.find_nearest("cases", index)
        path = dataset.path if dataset else None
        for case, row in cases:
            if case.id in self.origins:
                first_line = self.origins[case.id].entry.line
                message = format_duplicate_id_message(case.id, first_line=first_line)
                self._document.problems.add(entry, message)
            else:
                row_line = row.line if row else 1
                self.origins[case.id] = CaseOrigin(entry=entry, dataset=path, row_line=row_line)

    def _warn_of_unchecked_rows(self, cases: list[CaseAndRow], *, fields: Json) -> None:
        """Warn about rows whose empty optional cells dropped every check in `fields`."""
        if not any(fields.get(key) for key in ("checks", "expected", "rubric")):
            return
        case_ids = [
            case.id for case, _ in cases if case.rubric and case.rubric[0] is OVERALL_QUALITY
        ]
        if case_ids:
            self._document.warnings.append(
                f"there is nothing to check in {join_truncated(case_ids)}. "
                f"Those cases get the rubric item '{OVERALL_QUALITY.text}'."
            )
