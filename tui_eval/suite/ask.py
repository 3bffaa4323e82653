"""Build a case from an ask, applying the suite's defaults.

The question is literal: templates and file:// are not expanded. The case has no checks, so an ask
runs none of the suite's code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tui_eval.domain.ask import AskInput
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, RunOptions, Variant
from tui_eval.domain.text import Json
from tui_eval.formats.conversations import parse_logged_conversation
from tui_eval.suite.case_ids import IdGenerator
from tui_eval.suite.cases import build_case
from tui_eval.suite.document import read_document
from tui_eval.suite.fields.defaults import Defaults
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.fields.tools import get_program_fields
from tui_eval.suite.fields.variants import render_variants
from tui_eval.suite.included_files import IncludedFiles
from tui_eval.suite.includes import resolve_flag_include
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.shape import parse_row_value
from tui_eval.suite.syntax.tree import Node

# The defaults that affect the request.
_REQUEST_DEFAULT_KEYS = (
    "system",
    "messages",
    "tools",
    "params",
    "attachments",
    "turns",
    "max_steps",
)


@dataclass(frozen=True, kw_only=True)
class SuiteOutline:
    """The parts of a suite that an ask needs. Cases and datasets are not loaded."""

    name: str = ""
    # Empty unless the outline was read from a suite file.
    path: str = ""
    defaults: Json = field(default_factory=dict)
    # Each model's `command` and `python`, by its name.
    programs: Mapping[str, tuple[list[str], str]] = field(default_factory=dict)


def parse_ask_input(text: str) -> AskInput:
    if not text.strip():
        raise InputError("There is nothing to ask: the text is blank.")
    conversation = parse_logged_conversation(text)
    if conversation is None:
        return AskInput(text=text, fields={"prompt": text})
    fields = {"messages": conversation.messages}
    if conversation.tools:
        try:
            fields["tools"] = [parse_row_value(tool, part="tool") for tool in conversation.tools]
        except InputError as error:
            raise InputError(f"The conversation's tools cannot be sent: {error}") from None
    return AskInput(
        text=text,
        fields=fields,
        logged_reply=conversation.reply,
        unused_keys=conversation.unused_keys,
    )


def read_outline(path: Path, *, tree: Node | None = None) -> SuiteOutline:
    document = read_document(path, tree=tree)
    document.problems.raise_if_any()
    raw_config = document.config
    programs = {}
    for model in raw_config.get("models") or []:
        if isinstance(model, dict):
            programs[model.get("name", "")] = (model.get("command", []), model.get("python", ""))
    return SuiteOutline(
        name=raw_config.get("name", path.stem),
        path=str(path.resolve()),
        defaults=raw_config.get("defaults", {}),
        programs=programs,
    )


def resolve_system_option(options: RunOptions, outline: SuiteOutline) -> RunOptions:
    """Return `options` with a --system file://PATH replaced by the file's content."""
    files = IncludedFiles(Path(outline.path).parent)
    system = resolve_flag_include(options.system, flag="--system", files=files)
    return replace(options, system=system)


def build_request_defaults(outline: SuiteOutline, options: RunOptions) -> Defaults:
    fields = {key: value for key, value in outline.defaults.items() if key in _REQUEST_DEFAULT_KEYS}
    return Defaults(fields, replace(options, repair=False))


def list_unused_default_warnings(outline: SuiteOutline) -> list[str]:
    warnings = []
    if any(map(get_program_fields, outline.defaults.get("tools", ()))):
        warnings.append(
            "An ask runs no Python or MCP tool: a call to a function ends the reply, and a "
            "server's tools are not sent."
        )
    if "simulated_user" in outline.defaults:
        warnings.append("An ask has no simulated user.")
    return warnings


def build_ask_case(
    ask_input: AskInput, *, defaults: Defaults, columns: Sequence[Model], directory: Path
) -> Case:
    """Build the case for `ask_input`, with no checks, rubric, or Python or MCP handlers."""
    try:
        fields = defaults.apply_to(ask_input.fields)
        fields["id"] = IdGenerator().generate_id(fields)
        case = build_case(fields, SchemaLoader(directory), IncludedFiles(directory))
    except InvalidFieldError as error:
        raise InputError(f"This cannot be asked: {error}") from None
    variants = {
        column.variant: Variant(name=column.variant, templates=column.variant_templates)
        for column in columns
        if column.variant_templates
    }
    handlers = {name: fields for name, fields in case.tool_handlers.items() if "results" in fields}
    [case] = render_variants(
        [(replace(case, rubric=(), tool_handlers=handlers), None)],
        variants=list(variants.values()),
        models=columns,
        check_columns=False,
    )
    return case
