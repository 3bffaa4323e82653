"""Collect a config's tests, including those in files and scenarios, and apply `defaultTest`."""

import json
import math
import mimetypes
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo import nunjucks
from tui_eval.importers.suites.promptfoo.assertions import ConvertedAssertions
from tui_eval.importers.suites.promptfoo.config import (
    DATA_SUFFIXES,
    PromptfooConfig,
    as_list,
    as_mapping,
    is_code_file,
    is_file_reference,
)
from tui_eval.importers.suites.promptfoo.csv_tests import read_csv_tests
from tui_eval.suite.included_files import FILE_PREFIX

_KNOWN_KEYS = (
    "description",
    "vars",
    "assert",
    "options",
    "threshold",
)
_KNOWN_OPTIONS = (
    "options.prefix",
    "options.suffix",
    "options.transform",
    "options.transformVars",
    "options.postprocess",
    "options.disableVarExpansion",
    "options.disableDefaultAsserts",
)
_SKIP_REASONS = {
    "providerOutput": "it has a 'providerOutput', and calls no model.",
    "transformVars": "'transformVars' is code, which init does not run.",
    "provider": "it has a 'provider' of its own.",
    "$ref": "its $ref cannot be resolved.",
}
_BINARY_MEDIA_TYPES = ("image/", "audio/", "video/", "application/pdf")
_MAX_COMBINATIONS = 10_000
_MAX_NESTED_FILES = 5
_MAX_NESTED_VARIABLES = 5


@dataclass(frozen=True, kw_only=True)
class PromptfooCase:
    """A test, expanded to one value per variable."""

    location: str
    description: str
    variables: Json
    prefix: str
    suffix: str
    assertions: ConvertedAssertions
    # The source of each variable that has a value only while promptfoo runs.
    runtime_variables: Mapping[str, str]


def read_cases(config: PromptfooConfig) -> list[PromptfooCase]:
    default = as_mapping(config.load_value(config.keys.get("defaultTest")), name="defaultTest")
    default = _normalize_test(config, default, "defaultTest")
    cases = []
    runtime_variables: dict[str, str] = {}
    for number, raw_test in enumerate(_list_all_tests(config), start=1):
        location = f"test {number}"
        with config.warn_on_error(location):
            test = _merge_tests(default, _normalize_test(config, raw_test, location))
            cases += _expand_cases(config, test, location, runtime_variables)
        # It overrides a variable of the same name in every later test.
        for fields in (default, raw_test):
            if name := _get_stored_name(fields):
                source = f"which 'storeOutputAs' takes from the reply to {location}"
                runtime_variables = runtime_variables | {name: source}
    return cases


def _get_stored_name(test: Json) -> str:
    options = test.get("options")
    fields = test | options if isinstance(options, dict) else test
    return nunjucks.format_value(fields.get("storeOutputAs"))


def _list_all_tests(config: PromptfooConfig) -> list[Json]:
    if not config.has_tests:
        # Without tests, promptfoo sends each prompt once.
        return [{}]
    tests = _read_entries(config, config.keys.get("tests"), "tests")
    for scenario in _read_entries(config, config.keys.get("scenarios"), "scenarios"):
        config.warn_of_unknown_keys("scenarios", scenario, ("config", "tests"))
        scenario_tests = _read_entries(config, scenario.get("tests", {}), "scenarios")
        for shared in _read_entries(config, scenario.get("config"), "scenarios"):
            tests += [_apply_scenario(config, shared, test) for test in scenario_tests]
    return tests


def _apply_scenario(config: PromptfooConfig, shared: Json, test: Json) -> Json:
    return _merge_tests(
        _normalize_test(config, shared, "scenarios"),
        _normalize_test(config, test, "scenarios"),
    )


def _read_entries(
    config: PromptfooConfig, raw_entries: Any, location: str, depth: int = 0
) -> list[Json]:
    """Return the mappings in `raw_entries`, with each file reference replaced by its entries."""
    entries = []
    for entry in as_list(raw_entries):
        name = entry.get("path", entry) if isinstance(entry, dict) else entry
        if isinstance(name, dict):
            entries.append(name)
            continue
        with config.warn_on_error(location, "an entry is left out"):
            if not isinstance(name, str) or depth > _MAX_NESTED_FILES:
                raise InputError("it is neither a mapping nor a file reference.")
            if "://" in name and not is_file_reference(name):
                raise InputError("it is not a local file.")
            for path in config.resolve_paths(name):
                entries += _read_entries(config, _read_test_file(config, path), location, depth + 1)
    return entries


def _read_test_file(config: PromptfooConfig, path: Path) -> Any:
    suffix = path.suffix.lower()
    if is_code_file(path.name):
        raise InputError(f"{path.name} is code, which init does not run.")
    if suffix == ".csv":
        return read_csv_tests(config.read_text(path))
    if suffix in DATA_SUFFIXES:
        return config.read_data(path)
    if suffix != ".jsonl":
        raise InputError(f"{path.name} is not YAML, JSON or CSV.")
    try:
        return [json.loads(line) for line in config.read_text(path).split("\n") if line.strip()]
    except (ValueError, RecursionError):
        raise InputError(f"{path.name} is not JSON Lines.") from None


def _normalize_test(config: PromptfooConfig, test: Json, location: str) -> Json:
    """Return `test` with `vars`, `assert` and `options` loaded, and warn of its unknown keys."""
    options = as_mapping(test.get("options"), name="options")
    config.warn_of_unknown_keys(location, test, (*_KNOWN_KEYS, *_SKIP_REASONS))
    qualified_options = {f"options.{key}": value for key, value in options.items()}
    config.warn_of_unknown_keys(location, qualified_options, _KNOWN_OPTIONS)
    variables: Json = {}
    for entry in _load_entries(config, test.get("vars")):
        variables |= as_mapping(entry, name="vars")
    assertions = _load_entries(config, test.get("assert"))
    return test | {"vars": variables, "assert": assertions, "options": options}


def _load_entries(config: PromptfooConfig, raw_entries: Any) -> list[Any]:
    entries = []
    for entry in as_list(raw_entries):
        if isinstance(entry, str):
            for path in config.resolve_paths(entry):
                entries += as_list(_read_test_file(config, path))
        else:
            entries += as_list(entry)
    return entries


def _merge_tests(defaults: Json, test: Json) -> Json:
    inherited = [] if test["options"].get("disableDefaultAsserts") else defaults["assert"]
    merged = {
        "vars": defaults["vars"] | test["vars"],
        "options": defaults["options"] | test["options"],
        "assert": inherited + test["assert"],
    }
    return defaults | test | merged


def _expand_cases(
    config: PromptfooConfig, test: Json, location: str, runtime_variables: Mapping[str, str]
) -> list[PromptfooCase]:
    options = test["options"]
    for key, reason in _SKIP_REASONS.items():
        # `options.provider` is the model that grades.
        if test.get(key) or (key != "provider" and options.get(key)):
            raise InputError(reason)
    if options.get("disableVarExpansion"):
        choices = [[value] for value in test["vars"].values()]
    else:
        choices = [_expand_choices(config, value) for value in test["vars"].values()]
    if math.prod(len(values) for values in choices) > _MAX_COMBINATIONS:
        raise InputError(f"its lists expand to more than {_MAX_COMBINATIONS:,} combinations.")
    cases = []
    for combination in product(*choices):
        raw_variables = {}
        for name, value in zip(test["vars"], combination, strict=True):
            raw_variables[name] = _load_variable_value(config, value)
        _reject_runtime_variables([raw_variables, test["assert"], options], runtime_variables)
        variables = _resolve_variables(raw_variables)
        assertions = ConvertedAssertions(config, location, variables, options.get("provider"))
        assertions.add_all(
            test["assert"],
            test.get("threshold"),
            options.get("transform") or options.get("postprocess"),
        )
        if test.get("assertScoringFunction"):
            assertions.rubric.append("Would pass promptfoo's assertScoringFunction")
        case = PromptfooCase(
            location=location,
            description=nunjucks.format_value(test.get("description")),
            variables=variables,
            prefix=nunjucks.format_value(options.get("prefix")),
            suffix=nunjucks.format_value(options.get("suffix")),
            assertions=assertions,
            runtime_variables=runtime_variables,
        )
        cases.append(case)
    return cases


def _reject_runtime_variables(value: Any, runtime_variables: Mapping[str, str]) -> None:
    """Raise InputError if a template or code in `value` reads one of `runtime_variables`."""
    for name, source in runtime_variables.items():
        pattern = rf"(?:\{{[{{%][^}}]*|vars\W{{1,6}})\b{re.escape(name)}\b"
        if re.search(pattern, nunjucks.dump_json(value)):
            raise InputError(f"it uses '{name}', {source}.")


def _expand_choices(config: PromptfooConfig, value: Any) -> list[Any]:
    """Expand a glob or a list of strings to its entries. promptfoo generates a test for each."""
    if is_file_reference(value):
        return config.resolve_paths(value)
    if isinstance(value, list) and value and isinstance(value[0], str):
        return value
    return [value]


def _load_variable_value(config: PromptfooConfig, value: Any) -> Any:
    if is_file_reference(value):
        value = config.path.parent / value.removeprefix(FILE_PREFIX)
    if isinstance(value, str):
        if value.startswith("package:"):
            raise InputError("a variable comes from code, which init does not run.")
        return value.removesuffix("\n")
    if not isinstance(value, Path):
        return value
    if is_code_file(value.name):
        raise InputError(f"{value.name} is code, which init does not run.")
    if value.suffix.lower() in (".yaml", ".yml"):
        return nunjucks.dump_json(config.read_data(value))
    media_type, _ = mimetypes.guess_type(value.name)
    if media_type and media_type.startswith(_BINARY_MEDIA_TYPES):
        raise InputError(f"{value.name} is not a text file.")
    return config.read_text(value).strip()


def _resolve_variables(variables: Json) -> Json:
    """Render the variables whose values are templates that refer to other variables."""
    resolved = variables
    for _ in range(_MAX_NESTED_VARIABLES):
        resolved = {name: _render_variable(value, resolved) for name, value in variables.items()}
    return resolved


def _render_variable(value: Any, variables: Json) -> Any:
    if not isinstance(value, str) or nunjucks.is_literal(value):
        return value
    source = nunjucks.escape_unclosed_tags(value)
    unknown = nunjucks.find_variables(source) - variables.keys() - {"env"}
    return value if unknown else nunjucks.render_template(source, variables)
