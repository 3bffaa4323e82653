"""Load a suite file and apply the command-line options. All errors are reported together."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import GateRules, Model, RunOptions, Suite, SuiteSettings
from tui_eval.domain.text import Json, format_count
from tui_eval.formats.file_type import FileKind, explain_unexpected_file_type
from tui_eval.suite.document import SuiteDocument, read_document
from tui_eval.suite.edits.cases import EditedCases
from tui_eval.suite.edits.file import Edit, EditKind, get_edits_path, read_edits
from tui_eval.suite.edits.source_locations import CaseOrigin
from tui_eval.suite.entries import EntryExpander
from tui_eval.suite.fields.checks import resolve_similar_targets
from tui_eval.suite.fields.defaults import Defaults
from tui_eval.suite.fields.models import build_embeddings, build_judge, build_models, create_model
from tui_eval.suite.fields.tools import ToolLister, skip_listing
from tui_eval.suite.fields.variants import build_variants, render_variants
from tui_eval.suite.includes import resolve_flag_include
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.syntax.tree import Node
from tui_eval.suite.warnings import list_suite_warnings

MAX_CALL_COUNT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class LoadedSuite:
    suite: Suite
    warnings: list[str]
    # The "file:line" of each model, for errors that are detected during routing.
    model_locations: Mapping[str, str]
    # The parsed suite file, and the origin of each case by id.
    root: Node
    origins: Mapping[str, CaseOrigin]
    # The datasets, the included files and the edits file.
    files: list[Path]
    schema_paths: list[Path]
    attachment_paths: list[Path]
    edits: list[Edit]
    edited: EditedCases
    # The unresolved embeddings model for `similar`, and its "file:line".
    embeddings: Model | None
    embeddings_location: str


def load_suite(
    path: Path,
    options: RunOptions,
    *,
    tree: Node | None = None,
    edits_text: str | None = None,
    amend_edits: Callable[[EditedCases], str] | None = None,
    list_tools: ToolLister = skip_listing,
) -> LoadedSuite:
    """Load the suite at `path`. If `tree` is given, it is used in place of the file's content.

    `edits_text` is used in place of the edits file, to validate an edit before it is written.
    `amend_edits` does the same for a reference or a drop, which depends on the cases as they are
    edited so far. It gets those and returns the text, which saves loading the suite twice.
    `list_tools` gets the tools of each MCP server. Without them, the suite cannot be run.
    """
    with explain_unexpected_file_type(path, FileKind.SUITE):
        document = read_document(path, tree=tree)
        return _build_suite(
            document, options, edits_text=edits_text, amend_edits=amend_edits, list_tools=list_tools
        )


def _build_suite(
    document: SuiteDocument,
    options: RunOptions,
    *,
    edits_text: str | None,
    amend_edits: Callable[[EditedCases], str] | None,
    list_tools: ToolLister,
) -> LoadedSuite:
    path, config, problems = document.path, document.config, document.problems
    defaults = _build_defaults(document, options)
    calls_per_case = _count_calls_per_case(document, options)
    expander = EntryExpander(document, defaults, list_tools)
    built_cases = []
    for entry_cases in expander.iter_suite_entries():
        built_cases += entry_cases
        # With --case, the selected case count is unknown until all cases are built.
        _check_call_count(len(built_cases), 1 if options.cases else calls_per_case)
    edits = read_edits(path, text=edits_text)
    built_cases += expander.build_added_cases(edits)
    models, model_locations = build_models(document)
    embeddings = build_embeddings(document)
    judge = build_judge(document, models)
    variants = build_variants(document, requested=options.variants)
    problems.raise_if_any()

    edited = EditedCases(built_cases, problems=problems)
    must_pass = config.get("gate", {}).get("must_pass", [])
    built_cases = edited.apply_edits(edits, must_pass=must_pass)
    if amend_edits:
        problems.raise_if_any()
        edits = read_edits(path, text=amend_edits(edited))
        built_cases = edited.apply_edits(edits, must_pass=must_pass)
    added_ids = {edit.case_id for edit, _ in edits if edit.kind is EditKind.ADDED}
    for index, (case, row) in enumerate(built_cases):
        entry = expander.origins[case.id].entry
        is_added = case.id in added_ids
        resolved = resolve_similar_targets(case, document, entry=entry, is_added=is_added)
        built_cases[index] = (resolved, row)
    problems.raise_if_any()

    selected = _select_cases(
        [case for case, _ in built_cases], requested=options.cases, dropped=edited.dropped
    )
    _check_call_count(len(selected), calls_per_case)
    try:
        cases = render_variants(built_cases, variants=variants, models=models)
    except InvalidFieldError as error:
        raise InputError(f"{document.format_location(*error.path)}: {error}") from None
    # The gate references cases by name, so validate it after they are all loaded.
    gate = _build_gate_rules(document, cases)
    problems.raise_if_any()

    settings = _build_settings(config, options=options, gate=gate, defaults=defaults, judge=judge)
    suite = Suite(
        name=config.get("name", path.stem),
        cases=_select_cases(cases, requested=options.cases, dropped=edited.dropped),
        models=models,
        variants=variants,
        settings=settings,
        path=str(path.resolve()),
        secret_variables=_collect_secret_variables(
            [*models, *filter(None, [embeddings, settings.judge_model])], cases + edited.dropped
        ),
    )
    warnings = list_suite_warnings(suite, document, expander=expander, defaults=defaults.fields)
    warnings += edited.warnings
    for case in edited.dropped:
        if case.id in options.cases:
            warnings.append(f"--case: '{case.id}' has been dropped.")
    used_files = [*document.files.used_paths, *expander.dataset_paths]
    if edits:
        used_files.append(get_edits_path(path))
    return LoadedSuite(
        suite=suite,
        warnings=warnings,
        model_locations=model_locations,
        root=document.root,
        origins=expander.origins,
        files=used_files,
        schema_paths=sorted(expander.schemas.used_paths),
        attachment_paths=list(document.files.attachments),
        edits=[edit for edit, _ in edits],
        edited=edited,
        embeddings=embeddings,
        embeddings_location=document.format_location("embeddings"),
    )


def _collect_secret_variables(models: list[Model], cases: list[Case]) -> frozenset[str]:
    names = {name for model in models for name in model.key_variables}
    for case in cases:
        if case.simulated_user:
            names.update(create_model(case.simulated_user["model"]).key_variables)
        for handler in case.tool_handlers.values():
            names.update(handler.get("env", ()))
    return frozenset(names)


def _build_defaults(document: SuiteDocument, options: RunOptions) -> Defaults:
    system = resolve_flag_include(options.system, flag="--system", files=document.files)
    defaults = Defaults(document.config.get("defaults", {}), replace(options, system=system))
    if defaults.has_two_system_prompts:
        document.report_error(
            "there are two default system prompts: one at the start of the default 'messages', "
            "and one in 'system' or --system. Keep one.",
            "defaults",
            "messages",
        )
    return defaults


def _build_gate_rules(document: SuiteDocument, cases: list[Case]) -> GateRules:
    fields = document.config.get("gate", {})
    gate = GateRules(**fields, regression_is_set="regression" in fields)
    if gate.drift > gate.regression:
        document.report_error(
            f"'drift' ({gate.drift}) must not be more than 'regression' ({gate.regression}).",
            "gate",
        )
    known_names_by_key = {
        "min_score": dict.fromkeys(case.report_row for case in cases),
        "must_pass": _collect_names(cases),
    }
    for key, known_names in known_names_by_key.items():
        for name in fields.get(key, ()):
            if name not in known_names:
                hint = format_suggestion(name, known_names)
                document.report_error(f"the suite has no '{name}'. {hint}", "gate", key)
    return gate


def _build_settings(
    config: Json, *, options: RunOptions, gate: GateRules, defaults: Defaults, judge: Json
) -> SuiteSettings:
    if judge and gate.judge == judge["model"]["model"]:
        # Its grades are stored under its name.
        gate = replace(gate, judge=judge["model"]["name"])
    default_settings = SuiteSettings()
    return SuiteSettings(
        repeats=options.repeats or config.get("repeats", default_settings.repeats),
        margin=config.get("margin", default_settings.margin),
        scale=config.get("scale", default_settings.scale),
        gate=gate,
        defaults=defaults.settings,
        judge=judge,
    )


def _count_calls_per_case(document: SuiteDocument, options: RunOptions) -> int:
    config = {key: value for key, value in document.config.items() if not document.is_invalid(key)}
    model_count = len(set(options.models) or config.get("models") or []) or 1
    variant_count = len(set(options.variants) or config.get("variants") or {}) or 1
    repeat_count: int = options.repeats or config.get("repeats", 1)
    return model_count * variant_count * repeat_count


def _check_call_count(case_count: int, calls_per_case: int) -> None:
    call_count = case_count * calls_per_case
    if call_count > MAX_CALL_COUNT:
        raise InputError(
            f"a run is limited to {MAX_CALL_COUNT:,} calls, and this one has at least "
            f"{call_count:,}: {format_count(case_count, 'case')} x {calls_per_case:,} "
            "(models x variants x repeats). Lower the repeats, or select fewer with -m, "
            "--variant or --case."
        )


def _collect_names(cases: list[Case]) -> Collection[str]:
    """Return the unique names that select any of `cases`, in suite order."""
    return dict.fromkeys(chain.from_iterable(case.selector_names for case in cases))


def _select_cases(
    cases: list[Case], *, requested: list[str], dropped: list[Case]
) -> tuple[Case, ...]:
    """Return the cases that match `requested` (--case), or all cases if it is empty."""
    if not requested:
        return tuple(cases)
    known_names = _collect_names(cases + dropped)
    for name in requested:
        if name not in known_names:
            hint = format_suggestion(name, known_names)
            raise InputError(f"--case: the suite has no case '{name}'. {hint}")
    requested_names = set(requested)
    selected = tuple(case for case in cases if requested_names.intersection(case.selector_names))
    if not selected:
        raise InputError("every case that --case names would be dropped, which leaves none to run.")
    return selected
