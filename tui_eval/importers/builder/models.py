"""Collect the models of an import, and the run settings that an export carries."""

from collections import Counter, defaultdict

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, Suite, SuiteSettings
from tui_eval.importers.rows.fields import Fields
from tui_eval.importers.rows.settings import read_model, read_selected_cases, read_settings
from tui_eval.importers.source import SourceFile, Sources

_MAX_MODELS = 200


class ModelIndex:
    def __init__(self, sources: Sources, *, suite: Suite | None) -> None:
        self.models: dict[str, Model] = {}
        self.suite_name = suite.name if suite else sources.name
        self.settings = suite.settings if suite else SuiteSettings()
        self.origin = ""
        self.label = ""
        # The union of the exported runs' `--case` values.
        self.selected_cases: list[str] = []
        # Filled only if there are several files.
        self.files_by_model: dict[str, set[SourceFile]] = {}
        self._has_suite = suite is not None
        self._has_several_files = len(sources.resolved_paths) > 1
        self._planned_counts = defaultdict[str, Counter[SourceFile]](Counter)
        self._file_with_settings: SourceFile | None = None
        # By case id and model.
        self._file_by_reply: dict[tuple[str, str], SourceFile] = {}

    def add_row(self, fields: Fields, *, model: str, case_id: str, file: SourceFile) -> None:
        if model not in self.models:
            if len(self.models) == _MAX_MODELS:
                raise InputError(
                    f"the file has more than {_MAX_MODELS} models. Is 'model' the right column?",
                )
            self.models[model] = Model(name=model)
        # A spreadsheet may have sorted the rows, so any row can have the settings.
        if "settings" in fields.values and (exported := fields.read_object("settings")):
            self._apply_settings(exported, model=model, file=file)
        if self._has_several_files:
            self._check_file_overlap(case_id=case_id, model=model, file=file)

    def get_planned_count(self, model: str) -> int:
        """Return the number of replies that the exported runs planned, finished or not."""
        return self._planned_counts[model].total()

    def _apply_settings(self, exported: Fields, *, model: str, file: SourceFile) -> None:
        self.models[model] = read_model(model, exported)
        self._planned_counts[model][file] = exported.read_integer("planned") or 0
        selected_cases = [*self.selected_cases, *read_selected_cases(exported)]
        self.selected_cases = list(dict.fromkeys(selected_cases))
        if not self._has_several_files:
            self.origin = exported.get_text("origin")
            self.label = exported.get_text("label")
        if self._has_suite:
            return
        self.suite_name = exported.get_text("suite") or self.suite_name
        settings = read_settings(exported)
        earlier_file = self._file_with_settings or file
        if earlier_file is not file and settings.scale != self.settings.scale:
            raise InputError(f"its grades are on another scale than those of {earlier_file.path}.")
        self._file_with_settings = file
        self.settings = settings

    def _check_file_overlap(self, *, case_id: str, model: str, file: SourceFile) -> None:
        """Raise InputError if two files have replies of `model` to the same case."""
        self.files_by_model.setdefault(model, set()).add(file)
        first_file = self._file_by_reply.setdefault((case_id, model), file)
        if first_file is not file:
            raise InputError(
                f"{model} has a reply to case '{case_id}' in {first_file.path} too. "
                "To compare the files as separate models, add --by-file. "
                "Otherwise import them one at a time.",
            )
