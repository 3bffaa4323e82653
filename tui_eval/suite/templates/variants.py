"""Render the variants' templates for each case, so that a stored run needs no template engine."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from tui_eval.domain.case import DEFAULT_SCALE, Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import find_last_user_turn
from tui_eval.domain.suite import Model, Variant
from tui_eval.domain.text import Json
from tui_eval.domain.variants import get_variant_key, split_system_prompt, with_system_prompt
from tui_eval.formats.columns import FileRow
from tui_eval.suite.datasets.optional_columns import reject_absent_columns
from tui_eval.suite.edits.fingerprints import CaseAndRow
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.templates.rendering import EMPTY_ROW, TemplateCompiler

_EXTRA_VARIABLES = ("system", "prompt")


class _Template:
    """A variant's `system` or `prompt` template."""

    def __init__(self, source: str, *, variant: str, key: str) -> None:
        self.variant = variant
        self.key = key
        # By (variant key, context id): the first case's id and its rendered text.
        self._first_renderings: dict[tuple[str, str], tuple[str, str]] = {}
        self._templates = TemplateCompiler(extra_variables=_EXTRA_VARIABLES)
        try:
            self._renderer = self._templates.compile_text(source)
        except InputError as error:
            raise self.create_error(str(error)) from None
        if key == "prompt" and not self._templates.names and not self._uses_variable("prompt"):
            raise self.create_error(
                "every case would get the same prompt. Put {{ prompt }} in it, or a column's name."
            )

    def create_error(self, message: str) -> InvalidFieldError:
        return InvalidFieldError(
            f"in the '{self.key}' of the variant '{self.variant}', {message}",
            "variants",
            self.variant,
            self.key,
        )

    def reject_absent_columns(self, rows: list[FileRow]) -> None:
        try:
            reject_absent_columns(self._templates.optional_paths, rows)
        except InputError as error:
            raise self.create_error(str(error)) from None

    def reject_context_collision(self, case: Case, text: str, *, context: tuple[str, str]) -> None:
        """Reject different texts for cases with the same context id, because they share grades."""
        first_id, first_text = self._first_renderings.setdefault(context, (case.id, text))
        if text != first_text:
            raise self.create_error(
                f"cases '{first_id}' and '{case.id}' are sent different texts, but look the same "
                "to a grader, so they would count as one case. Put the column in which they "
                "differ into the case's own 'prompt' or 'reference' too."
            )

    def _uses_variable(self, name: str) -> bool:
        return name in self._templates.used_extra_variables

    def render(self, case: Case, row: FileRow | None, *, model_system: str) -> str:
        if row is None and self._templates.required_names:
            name = min(self._templates.required_names)
            raise self.create_error(
                f"{{{{ {name} }}}} cannot be rendered, since case '{case.id}' has no dataset."
            )
        system, _ = split_system_prompt(with_system_prompt(case, model_system=model_system))
        self._templates.extra_variables = {"system": system, "prompt": self._get_prompt(case)}
        try:
            text: str = self._renderer(row or EMPTY_ROW)
        except Exception as error:
            # A template can apply any filter to any value, so it can raise any exception.
            raise self.create_error(f"rendering case '{case.id}' failed: {error}") from None

        if self.key == "prompt":
            if not text.strip():
                raise self.create_error(f"the prompt of case '{case.id}' is blank.")
            return text
        if self._uses_variable("system"):
            return text if system else text.lstrip()
        # Append the case's system prompt, as is done for a model's system prompt.
        case_system, _ = split_system_prompt(case.messages)
        return "\n\n".join(part for part in (text, case_system) if part.strip())

    def _get_prompt(self, case: Case) -> str:
        index = find_last_user_turn(case.messages)
        content = case.messages[index].sole_text
        if index >= 0 and content is not None:
            return content
        if self.key == "prompt" or self._uses_variable("prompt"):
            raise self.create_error(f"case '{case.id}' has no last user turn that is plain text.")
        return ""


def render_cases(
    cases: Sequence[CaseAndRow],
    variants: Sequence[Variant],
    models: Sequence[Model],
    *,
    check_columns: bool,
) -> list[Case]:
    templates = []
    for variant in variants:
        for key, source in variant.templates.items():
            templates.append(_Template(source, variant=variant.name, key=key))
    if check_columns:
        rows = [row for _, row in cases if row]
        for template in templates:
            template.reject_absent_columns(rows)
    # A model added with -m has no system prompt.
    model_systems = dict.fromkeys(["", *(model.system for model in models)])
    # Cases share one string for equal renderings, which can contain a long system prompt.
    distinct_texts: dict[str, str] = {}
    rendered_cases = []
    for case, row in cases:
        context_id = case.compute_context_id(DEFAULT_SCALE)
        texts_by_key: dict[str, Json] = {}
        for template, model_system in product(templates, model_systems):
            key = get_variant_key(template.variant, model_system=model_system)
            text = template.render(case, row, model_system=model_system)
            text = distinct_texts.setdefault(text, text)
            template.reject_context_collision(case, text, context=(key, context_id))
            texts_by_key.setdefault(key, {})[template.key] = text
        rendered_cases.append(replace(case, variants=texts_by_key))
    return rendered_cases
