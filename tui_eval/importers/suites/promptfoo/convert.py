"""Assemble a suite from a config's providers, prompts and tests."""

import re
import textwrap
from dataclasses import replace
from itertools import groupby

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated
from tui_eval.importers.suites.draft import UNFILLED_PROMPT, InitRequest, SuiteDraft
from tui_eval.importers.suites.promptfoo.cases import PromptfooCase, read_cases
from tui_eval.importers.suites.promptfoo.config import PromptfooConfig, as_mapping, make_unique_name
from tui_eval.importers.suites.promptfoo.http_provider import PromptInput, find_body_variables
from tui_eval.importers.suites.promptfoo.layout import (
    CaseTable,
    RenderedPrompt,
    build_case_fields,
    build_variants,
    is_compatible_variant,
)
from tui_eval.importers.suites.promptfoo.nunjucks import format_value
from tui_eval.importers.suites.promptfoo.prompts import (
    PromptfooPrompt,
    parse_messages,
    read_prompts,
)
from tui_eval.importers.suites.promptfoo.providers import ProviderReader

MAIN_KEYS = (
    "prompts",
    "providers",
    "targets",
    "tests",
    "scenarios",
    "defaultTest",
)

_KNOWN_KEYS = (
    *MAIN_KEYS,
    "description",
    "evaluateOptions",
    "assertionTemplates",
    "$schema",
)
_MAX_NAME_LENGTH = 40
_EMPTY_VALUES = {
    "reference": "''",
    "checks": "[]",
    "rubric": "[]",
}


def build_promptfoo_draft(config: PromptfooConfig, request: InitRequest) -> SuiteDraft:
    config.warn_of_unknown_keys("the config", config.keys, _KNOWN_KEYS)
    providers = ProviderReader(config)
    cases = read_cases(config)
    sources = read_prompts(config, default_variable=_find_prompt_variable(providers, cases))
    prompts, cases = _render_prompts(config, sources, cases)
    is_unfilled = not prompts and config.has_tests
    if is_unfilled:
        placeholder = PromptfooPrompt(name="unfilled", source="unfilled", params={})
        prompts, cases = _render_prompts(config, [placeholder], cases)
    if not prompts or not cases:
        reasons = [f"  - {line}" for line in config.format_warnings()]
        raise InputError("\n".join([f"{config.path}: no test can be converted.", *reasons]))
    for prompt in prompts:
        _validate_prompt(prompt, cases[0], config, request)
    prompts = _select_compatible_prompts(config, prompts)
    providers.add_http_models(_list_prompt_inputs(prompts, cases))

    fields = _build_settings(config, request, providers)
    table = CaseTable(cases)
    variants: Json = {}
    if is_unfilled:
        case_fields = _build_unfilled_fields(config, table)
    else:
        _report_unset_and_unused_variables(config, prompts, cases)
        case_fields, variants = _build_prompt_fields(config, prompts, table)
    if variants:
        fields["variants"] = variants
    if config.shared_tools:
        case_fields["tools"] = config.shared_tools
    fields["cases"] = _build_case_entries(table, case_fields)
    if table.prerendered_prompts:
        names = join_truncated(list(table.prerendered_prompts))
        config.guesses.append(f"For {names}, each row has the rendered text, and no template.")
    if config.files_read:
        names = join_truncated([path.name for path in config.files_read])
        config.guesses.append(f"The suite has its own copy of what is in {names}.")
    return SuiteDraft(
        fields=fields,
        guesses=list(dict.fromkeys(config.guesses)),
        conversion_warnings=config.format_warnings(),
    )


def _find_prompt_variable(providers: ProviderReader, cases: list[PromptfooCase]) -> str:
    """Return the variable to send if the config has no prompts. An HTTP body may name its own."""
    names = set().union(*(find_body_variables(fields) for _, fields in providers.http_providers))
    names &= {name for case in cases for name in case.variables}
    return names.pop() if len(names) == 1 else "prompt"


def _list_prompt_inputs(
    prompts: list[RenderedPrompt], cases: list[PromptfooCase]
) -> list[PromptInput]:
    return [
        PromptInput(text, messages, case.variables)
        for prompt in prompts
        for text, messages, case in zip(prompt.texts, prompt.conversations, cases, strict=True)
    ]


def _build_prompt_fields(
    config: PromptfooConfig, prompts: list[RenderedPrompt], table: CaseTable
) -> tuple[Json, Json]:
    """Return the case fields and the variants, of which one prompt needs none."""
    variants: Json = {}
    if len(prompts) == 1:
        case_fields = build_case_fields(prompts[0], table)
    else:
        case_fields, variants = build_variants(prompts, table)
        config.guesses.append(
            f"The prompts are variants: {join_truncated(list(variants))}. "
            "You grade against what they share, or else against the test's variables."
        )
    for prompt in prompts:
        if prompt.prompt.params:
            variants.get(prompt.name, case_fields)["params"] = prompt.prompt.params
    return case_fields, variants


def _build_unfilled_fields(config: PromptfooConfig, table: CaseTable) -> Json:
    """Give every variable a column, for the prompt that the user will write."""
    names = dict.fromkeys(name for case in table.cases for name in case.variables)
    placeholders = [
        table.add_column(name, [case.variables.get(name, "") for case in table.cases])
        for name in names
    ]
    message = "none is converted. Fill in each blank 'prompt' before you run the suite."
    if placeholders:
        message += f" It can use {', '.join(placeholders)}."
    config.add_warning("prompts", message)
    for case in table.cases:
        if case.prefix or case.suffix:
            config.add_warning(case.location, "the prompt's 'prefix' or 'suffix' is left out.")
    return {"prompt": UNFILLED_PROMPT}


def _validate_prompt(
    prompt: RenderedPrompt, case: PromptfooCase, config: PromptfooConfig, request: InitRequest
) -> None:
    if request.system and any(prompt.list_texts("system")):
        raise InputError("--system: the config's prompts have a system message already.")
    if config.has_tests:
        return
    if "redteam" in config.keys:
        raise InputError(f"{config.path} has no tests. promptfoo itself makes those of 'redteam'.")
    unset = prompt.prompt.variables - case.variables.keys()
    if unset:
        raise InputError(f"{config.path} has no tests to give '{min(unset)}' a value.")


def _build_settings(
    config: PromptfooConfig, request: InitRequest, providers: ProviderReader
) -> Json:
    fields: Json = {}
    if name := _slugify(format_value(config.keys.get("description"))):
        fields["name"] = name
    if providers.models and request.models:
        names = join_truncated(providers.list_model_names())
        config.add_warning("providers", f"-m replaces {names}, and their params.")
    elif providers.models:
        fields["models"] = providers.models
    if config.embeddings:
        fields["embeddings"] = config.embeddings
    options = as_mapping(config.keys.get("evaluateOptions"), name="evaluateOptions")
    config.warn_of_unknown_keys("evaluateOptions", options, ("repeat",))
    if options.get("repeat"):
        fields["repeats"] = options["repeat"]
    return fields


def _render_prompts(
    config: PromptfooConfig,
    prompts: list[PromptfooPrompt],
    cases: list[PromptfooCase],
) -> tuple[list[RenderedPrompt], list[PromptfooCase]]:
    """Render each prompt for each case.

    Omit a prompt that fails for every case, and then a case for which any remaining prompt fails.
    """
    usable: dict[str, tuple[PromptfooPrompt, dict[int, str]]] = {}
    kept_indexes = list(range(len(cases)))
    for prompt in prompts:
        name = make_unique_name(_slugify(prompt.name) or "prompt", usable)
        texts = {}
        failures = {}
        for index, case in enumerate(cases):
            try:
                text = prompt.render_text(case)
                unset = prompt.variables - case.variables.keys()
                if unset and config.keys.get("extensions"):
                    raise InputError(f"'{min(unset)}' is unset, and may come from 'extensions'.")
                parse_messages(text)
                texts[index] = text
            except InputError as error:
                failures[case.location] = f"left out, since with the prompt '{name}' {error}"
        if texts:
            usable[name] = (prompt, texts)
            kept_indexes = [index for index in kept_indexes if index in texts]
        for location, message in failures.items():
            config.add_warning(location if texts else "a prompt", message)
    rendered_prompts = []
    for name, (prompt, texts) in usable.items():
        sent = [texts[index] for index in kept_indexes]
        rendered_prompts.append(RenderedPrompt(name=name, prompt=prompt, texts=sent))
    kept_cases = [cases[index] for index in kept_indexes]
    if len(rendered_prompts) > 1 and len(kept_indexes) == 1 and not kept_cases[0].variables:
        return _convert_prompts_to_cases(config, rendered_prompts, kept_cases[0])
    return rendered_prompts, kept_cases


def _convert_prompts_to_cases(
    config: PromptfooConfig, prompts: list[RenderedPrompt], case: PromptfooCase
) -> tuple[list[RenderedPrompt], list[PromptfooCase]]:
    config.guesses.append("There are no variables, so each prompt is a case, and not a variant.")
    for prompt in prompts:
        if prompt.prompt.params:
            config.add_warning(f"the prompt '{prompt.name}'", "'config' is left out.")
    merged_prompt = RenderedPrompt(
        name="text",
        prompt=PromptfooPrompt(name="text", source="", params={}),
        texts=[prompt.texts[0] for prompt in prompts],
    )
    return [merged_prompt], [replace(case, description=prompt.name) for prompt in prompts]


def _select_compatible_prompts(
    config: PromptfooConfig, prompts: list[RenderedPrompt]
) -> list[RenderedPrompt]:
    """Return the largest subset of `prompts` that can be variants of each other."""
    kept = prompts[:1]
    for first in prompts:
        compatible = [prompt for prompt in prompts if is_compatible_variant(prompt, first=first)]
        if len(compatible) > len(kept):
            kept = compatible
    for prompt in prompts:
        if prompt not in kept:
            config.add_warning(
                f"the prompt '{prompt.name}'",
                "left out, since variants differ only in the system message and last user turn.",
            )
    return kept


def _report_unset_and_unused_variables(
    config: PromptfooConfig, prompts: list[RenderedPrompt], cases: list[PromptfooCase]
) -> None:
    used = set().union(*(prompt.prompt.variables for prompt in prompts))
    for name in sorted(used):
        locations = dict.fromkeys(case.location for case in cases if name not in case.variables)
        if locations:
            config.guesses.append(
                f"'{name}' is not set in {join_truncated(list(locations))}, "
                "so it is empty there, as in promptfoo."
            )
    unused = dict.fromkeys(name for case in cases for name in case.variables if name not in used)
    if unused:
        config.guesses.append(
            f"These variables are in no prompt, so they get no column: {', '.join(unused)}."
        )


def _slugify(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.lower())
    lines = textwrap.wrap(" ".join(words), width=_MAX_NAME_LENGTH)
    return lines[0].replace(" ", "-") if lines else ""


def _build_case_entries(table: CaseTable, shared_fields: Json) -> list[Json]:
    """Build the suite's `cases`.

    A dataset's rows share one schema, so a new schema starts a new entry.
    """
    ids: set[str] = set()
    rows = []
    for case, columns in zip(table.cases, table.rows, strict=True):
        case_id = make_unique_name(_slugify(case.description) or _slugify(case.location), ids)
        ids.add(case_id)
        row = {"id": case_id} | columns | case.assertions.build_columns()
        rows.append((case.assertions.build_schema(), row))
    entries = []
    for schema, pairs in groupby(rows, key=lambda pair: pair[0]):
        dataset = [row for _, row in pairs]
        entry = {"id": "{{ id }}", "group": "tests"} | shared_fields
        if schema is not None:
            entry["schema"] = schema
        for key, empty in _EMPTY_VALUES.items():
            if all(key in row for row in dataset):
                entry[key] = f"{{{{ {key} }}}}"
            elif any(key in row for row in dataset):
                entry[key] = f"{{{{ {key} | default({empty}) }}}}"
        entries.append(entry | {"dataset": dataset})
    return entries
