"""Apply the suite's defaults and command-line overrides to the fields of a case."""

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import RunOptions
from tui_eval.domain.text import Json
from tui_eval.suite.fields.params import find_file_param_error
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.templates.placeholders import is_template_like, render_without_row

# These defaults are renamed, so that a case's fields do not replace them. The default system prompt
# is a setting, not part of the case's input, and default messages precede the case's.
_DEFAULT_KEY_RENAMES = {
    "system": "default_system",
    "messages": "default_messages",
}
_SYNONYMS = {
    "id": "name",
    "group": "task",
}
_ARTICLE_BY_DATASET_OPTION = {"encoding": "an", "sheet": "a", "rows": "a"}
_ROW_SOURCE_KEYS = ("dataset", "rows", "sheet", "encoding")
# These keys do not affect the request, so a case with no row can omit those that need one.
_OPTIONAL_KEYS = (
    "id",
    "name",
    "group",
    "task",
    "reference",
    "expected",
    "labels",
    "checks",
    "rubric",
    "metadata",
)
_NO_DATASET_HINT = (
    "A case without a 'dataset' uses this default. Move it to the cases that have one."
)


class Defaults:
    def __init__(self, raw_defaults: Json, options: RunOptions) -> None:
        params = raw_defaults.get("params", {}) | options.params
        self.fields = raw_defaults | {"params": params}
        if options.system:
            self.fields["system"] = options.system
        if options.repair:
            self.fields["repair"] = True
        self._templated_flags = {
            name: value for name, value in options.params.items() if is_template_like(value)
        }
        self._templated_keys = {key for key in self.fields if is_template_like(self.fields[key])}

    @property
    def settings(self) -> Json:
        """The raw defaults that are stored with a run."""
        return {key: self.fields[key] for key in ("system", "params") if self.fields.get(key)}

    @property
    def has_two_system_prompts(self) -> bool:
        messages = self.fields.get("messages")
        if not messages or not self.fields.get("system"):
            return False
        first = messages[0]
        return isinstance(first, dict) and first["role"] == "system"

    def strip_row_dependencies(self) -> tuple["Defaults", list[str]]:
        """Return the defaults for an added case, and the keys that lost row templates."""
        fields = {}
        stripped_keys = []
        for key, value in self.fields.items():
            if key in _ROW_SOURCE_KEYS:
                continue
            if key not in _OPTIONAL_KEYS or not _requires_row(value):
                fields[key] = value
                continue
            stripped_keys.append(key)
            if key in ("checks", "rubric") and isinstance(value, list):
                fields[key] = [entry for entry in value if not _requires_row(entry)]
            elif key == "metadata":
                fields[key] = {
                    name: item for name, item in value.items() if not _requires_row(item)
                }
        return Defaults(fields, RunOptions()), stripped_keys

    def apply_to(self, case_fields: Json) -> Json:
        """Return `case_fields` merged with the inherited defaults."""
        case_params = case_fields.get("params", {})
        overridden_keys = _find_overridden_keys(case_fields)
        inherited = {key: value for key, value in self.fields.items() if key not in overridden_keys}
        inherited["params"] = {
            name: value for name, value in self.fields["params"].items() if name not in case_params
        }
        case_metadata = case_fields.get("metadata", {})
        inherited["metadata"] = {
            name: value
            for name, value in self.fields.get("metadata", {}).items()
            if name not in case_metadata
        }
        has_dataset = "dataset" in case_fields or "dataset" in inherited
        if not has_dataset:
            for key, article in _ARTICLE_BY_DATASET_OPTION.items():
                if key in case_fields:
                    message = f"this case has {article} '{key}' but no 'dataset'. Remove '{key}'."
                    raise InvalidFieldError(message, key)
            self._render_templates(inherited)
        fields = {_DEFAULT_KEY_RENAMES.get(key, key): value for key, value in inherited.items()}
        fields.update(case_fields)
        # Start from the raw defaults to preserve the parameter order.
        fields["params"] = self.fields["params"] | inherited["params"] | case_params
        fields["metadata"] = inherited["metadata"] | case_metadata
        self._check_params(case_params)
        _apply_synonyms(fields, case_fields=case_fields)
        return fields

    def _check_params(self, case_params: Json) -> None:
        for name, value in self._templated_flags.items():
            if case_params.get(name) not in (None, value):
                message = f"--param {name} would not be sent, since this case sets its own."
                raise InvalidFieldError(message, "params", name)
        if error_message := find_file_param_error(self.fields["params"] | case_params):
            raise InvalidFieldError(error_message, "params")

    def _render_templates(self, inherited: Json) -> None:
        for key in sorted(self._templated_keys & inherited.keys()):
            try:
                inherited[key] = render_without_row(inherited[key], hint=_NO_DATASET_HINT)
            except InputError as error:
                raise InvalidFieldError(f"in the default '{key}', {error}", key) from None


def _requires_row(value: object) -> bool:
    try:
        render_without_row(value, hint="")
    except InputError:
        return True
    return False


def _find_overridden_keys(case_fields: Json) -> set[str]:
    """Return the default keys that `case_fields` override."""
    overridden_keys = set(case_fields)
    if "messages" in case_fields:
        # A case's messages follow the default messages, and override a default prompt.
        overridden_keys.remove("messages")
        overridden_keys.add("prompt")
    if "dataset" in case_fields:
        overridden_keys |= {"rows", "sheet"}
    for key, synonym in _SYNONYMS.items():
        if key in case_fields or synonym in case_fields:
            overridden_keys |= {key, synonym}
    return overridden_keys


def _apply_synonyms(fields: Json, *, case_fields: Json) -> None:
    for key, synonym in _SYNONYMS.items():
        if synonym in case_fields and key in case_fields:
            raise InvalidFieldError(f"'{synonym}' is a synonym of '{key}'. Remove one.", synonym)
        if synonym in fields and key not in case_fields:
            fields[key] = fields[synonym]
