"""Read a config's prompts, and render the messages that promptfoo would send for each."""

import json
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import yaml

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, map_strings, parse_json_or_text
from tui_eval.formats.conversations import parse_conversation
from tui_eval.importers.suites.promptfoo import nunjucks
from tui_eval.importers.suites.promptfoo.cases import PromptfooCase
from tui_eval.importers.suites.promptfoo.config import (
    DATA_SUFFIXES,
    PromptfooConfig,
    as_list,
    as_mapping,
    is_code_file,
    is_file_reference,
)
from tui_eval.importers.suites.promptfoo.providers import read_params

_KNOWN_KEYS = ("id", "raw", "label", "config")
_FILE_NAME_PATTERN = re.compile(r"[^\n{]*\.(txt|md|j2|jsonl?|ya?ml|csv)")
_EXTERNAL_SERVICE_PATTERN = re.compile(r"(portkey|langfuse|helicone)://")
_PLACEHOLDER_NAME = re.compile(r"\{\{\s*(\w+)")
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class PromptfooPrompt:
    name: str
    source: str
    params: Json

    def render_text(self, case: PromptfooCase) -> str:
        for name in sorted(self.variables & case.runtime_variables.keys()):
            raise InputError(f"it uses '{name}', {case.runtime_variables[name]}.")
        source = case.prefix + self.source + case.suffix
        try:
            structure = json.loads(source)
        except (ValueError, RecursionError):
            escaped = nunjucks.escape_unclosed_tags(source)
            if escaped != source and case.variables.keys() & _PLACEHOLDER_NAME.findall(source):
                raise InputError("an unclosed tag would leave its variables unfilled.") from None
            text = nunjucks.render_template(escaped, case.variables)
        else:
            render = partial(nunjucks.render_template, variables=case.variables)
            text = nunjucks.dump_json(map_strings(structure, render), indent=2)
        if not text.strip():
            raise InputError("its text is blank.")
        return text

    @cached_property
    def variables(self) -> set[str]:
        return nunjucks.find_nested_variables(parse_json_or_text(self.source))


def parse_messages(text: str) -> list[Json]:
    """Parse `text` as a JSON or YAML conversation. Any other text is a single user message."""
    structure = parse_json_or_text(text)
    if text.lstrip().startswith("- role:"):
        try:
            structure = json.loads(json.dumps(yaml.safe_load(text)))
        except (yaml.YAMLError, TypeError, ValueError):
            raise InputError("its messages are not valid YAML.") from None
    if isinstance(structure, list):
        return parse_conversation(structure)
    if re.match(r'\s*\[\s*\{\s*"role"', text):
        raise InputError("its messages are not valid JSON.")
    return [{"role": "user", "content": text}]


def read_prompts(config: PromptfooConfig, *, default_variable: str) -> list[PromptfooPrompt]:
    raw_prompts = config.keys.get("prompts") or f"{{{{{default_variable}}}}}"
    if isinstance(raw_prompts, dict):
        raw_prompts = [{"raw": source, "label": label} for source, label in raw_prompts.items()]
    prompts = []
    for number, entry in enumerate(as_list(raw_prompts), start=1):
        fields = entry if isinstance(entry, dict) else {"raw": entry}
        with config.warn_on_error(f"prompt {number}"):
            prompts += _read_prompt_entry(config, fields, number)
    return prompts


def _read_prompt_entry(config: PromptfooConfig, fields: Json, number: int) -> list[PromptfooPrompt]:
    location = f"prompt {number}"
    config.warn_of_unknown_keys(location, fields, _KNOWN_KEYS)
    source = fields.get("raw") or fields.get("id")
    if not isinstance(source, str):
        raise InputError("its 'raw' or 'id' is not a string.")
    is_one_word = len(source.split()) == 1
    if source.startswith("exec:") or (
        is_code_file(source) and (is_one_word or is_file_reference(source))
    ):
        raise InputError("it is code, which init does not run.")
    if _EXTERNAL_SERVICE_PATTERN.match(source):
        raise InputError("it is stored in an external service.")
    settings = as_mapping(fields.get("config"), name="config")
    params = read_params(config, settings, location)
    label = nunjucks.format_value(fields.get("label"))
    if not is_file_reference(source) and not _FILE_NAME_PATTERN.fullmatch(source):
        if "raw" in fields:
            label = label or nunjucks.format_value(fields.get("id"))
        return [PromptfooPrompt(name=label or f"prompt-{number}", source=source, params=params)]
    prompts = []
    for path in config.resolve_paths(source):
        for text in _read_sources(config, path):
            prompts.append(PromptfooPrompt(name=label or path.stem, source=text, params=params))
    return prompts


def _read_sources(config: PromptfooConfig, path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix not in (".txt", ".md", ".j2", ".jsonl", *DATA_SUFFIXES):
        raise InputError(f"the file type of {path.name} is not supported for prompts.")
    text = config.read_text(path).replace("\r\n", "\n")
    if suffix == ".txt":
        return [part.strip() for part in _SEPARATOR.split(text) if part.strip()]
    if suffix == ".jsonl":
        return [line for line in text.split("\n") if line.strip()]
    if suffix not in DATA_SUFFIXES:
        return [text]
    try:
        structure = config.read_data(path)
    except InputError:
        # The file may become valid JSON or YAML only after it is rendered.
        return [text]
    return [nunjucks.dump_json(map_strings(structure, config.load_value))]
