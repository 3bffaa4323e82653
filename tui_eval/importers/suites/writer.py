"""Write the suite for `init`. The file is removed again if it fails to load."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import RunOptions
from tui_eval.domain.text import Json
from tui_eval.formats.columns import get_column_name
from tui_eval.formats.file_type import FileKind, detect_file_kind
from tui_eval.formats.text import GuessedCodecs, list_encoding_notices, open_text
from tui_eval.importers.columns.headings import iter_usual_columns
from tui_eval.importers.columns.inference import AmbiguousMappingError
from tui_eval.importers.suites.datasets import build_dataset_draft
from tui_eval.importers.suites.draft import UNFILLED_PROMPT, InitRequest, SuiteDraft
from tui_eval.importers.suites.promptfoo.config import PromptfooConfig, is_code_file
from tui_eval.importers.suites.promptfoo.convert import MAIN_KEYS, build_promptfoo_draft
from tui_eval.importers.suites.suggestions import explain_ambiguity
from tui_eval.importers.suites.traces import build_trace_draft
from tui_eval.process.environment import GENERIC_KEY
from tui_eval.providers.routing import route_models
from tui_eval.suite.datasets.documents import AmbiguousRowsError, is_document
from tui_eval.suite.included_files import FILE_PREFIX
from tui_eval.suite.loader import LoadedSuite, load_suite
from tui_eval.suite.syntax.tree import MAX_BYTES, parse_yaml, read_tree
from tui_eval.suite.syntax.yaml_text import format_yaml_comment, to_yaml
from tui_eval.suite.templates.sandbox import TemplateLimitError

_STARTER_MODELS = re.compile(r"^models:\n(?: .*\n)+", re.MULTILINE)
_NO_MODELS_COMMENT = """\
# Name the models when you run it, with -m NAME --base-url URL, or list them here:
# models:
#   - {name: NAME, base_url: "http://localhost:8000/v1"}
"""
_COMMENTS = {
    "defaults": "# Every case gets these.\n",
    "variants": "# Every model runs once with each of these prompts.\n",
    "cases": "# Each row of a dataset is a case. {{ name }} is its value in that column.\n",
}
_PROMPTFOO_ENTRY_KEYS = ("vars", "assert")
_NEEDS_ESCAPE = re.compile(r"\\*file://")


@dataclass(frozen=True, kw_only=True)
class WrittenSuite:
    loaded: LoadedSuite
    # The guesses and conversion warnings, as in the file's header comment.
    summary_lines: list[str]


def write_suite(request: InitRequest) -> WrittenSuite:
    try:
        return _write_suite(request)
    except (AmbiguousMappingError, AmbiguousRowsError) as error:
        raise explain_ambiguity(error, request, _try_request) from None


def _try_request(request: InitRequest) -> None:
    _write_suite(request)
    request.path.unlink()


def _write_suite(request: InitRequest) -> WrittenSuite:
    path = request.path
    if path.suffix.lower() == ".json":
        yaml_path = path.with_suffix(".yaml")
        raise InputError(
            f"the starter suite is YAML, because it has comments. Call it {yaml_path}."
        )
    if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".xlsx", ".ods"):
        raise InputError(f"FILE is the suite to write. To start from {path}: init --from {path}")
    if os.path.lexists(path):
        raise _create_exists_error(path)
    requested = _build_models(request) | _build_defaults(request)
    summary_lines = []
    if request.source is None:
        text = _build_starter_text(request, requested)
    else:
        build_draft = build_trace_draft if _is_trace_file(request.source, request) else _build_draft
        draft = build_draft(request.source, request)
        summary_lines = _describe_draft(draft)
        text = format_yaml_comment(
            [f"Written by tui-eval init from {request.source.name}.", *summary_lines]
        )
        text += _build_draft_text(draft, requested)
    return WrittenSuite(loaded=_write_and_load(path, text), summary_lines=summary_lines)


def _create_exists_error(path: Path) -> InputError:
    return InputError(f"{path} already exists, and was left alone. Give another name.")


def _build_models(request: InitRequest) -> Json:
    names = list(dict.fromkeys(request.models))
    if not request.base_url:
        return {"models": names} if names else {}
    if not names:
        raise InputError("--base-url needs a model. Add -m NAME.")
    options = RunOptions(models=names, base_url=request.base_url)
    models = []
    for model in route_models([], options, environment={}):
        models.append({"name": model.name, "base_url": model.base_url, "api_key_env": GENERIC_KEY})
    return {"models": models}


def _build_defaults(request: InitRequest) -> Json:
    system = request.system
    if not system:
        return {}
    if system.startswith(FILE_PREFIX):
        # The option is relative to the working directory, and the suite's to its own.
        file = Path(system.removeprefix(FILE_PREFIX)).expanduser()
        system = FILE_PREFIX + request.get_relative_path(file)
    elif re.fullmatch(r"\S+\.(md|txt|j2)", system):
        raise InputError(
            f"--system takes the text itself. For a file: --system {FILE_PREFIX}{system}"
        )
    return {"defaults": {"system": system}}


def _build_starter_text(request: InitRequest, requested: Json) -> str:
    if request.has_row_options or request.encoding is not None:
        raise InputError("--encoding, --map, --rows and --sheet need a file. Add --from SOURCE.")
    text = files("tui_eval.suite").joinpath("starter.yaml").read_text(encoding="utf-8")
    if not requested:
        return text
    [starter_models] = _STARTER_MODELS.findall(text)
    retained = "" if "models" in requested else starter_models
    return text.replace(starter_models, retained + to_yaml(requested))


def _describe_draft(draft: SuiteDraft) -> list[str]:
    lines = []
    for heading, entries in (
        ("Guessed:", draft.guesses),
        ("Not carried over:", draft.conversion_warnings),
    ):
        if entries:
            lines.append(heading)
            lines += [f"  - {entry}" for entry in entries]
    return lines


def _build_draft_text(draft: SuiteDraft, requested: Json) -> str:
    fields = requested | draft.fields
    text = "\n"
    if "models" not in fields:
        text += _NO_MODELS_COMMENT
    for key in ("name", "models", "embeddings", "repeats", "defaults", "variants", "cases"):
        if key not in fields:
            continue
        is_prompt_list = key == "cases" and isinstance(fields[key][0], str)
        if key in _COMMENTS and not is_prompt_list:
            text += "\n" + _COMMENTS[key]
        # YAML anchors are numbered per call, which is safe because only the cases have any.
        text += to_yaml({key: fields[key]})
    if draft.footer_comments:
        text += "\n" + format_yaml_comment(draft.footer_comments)
    return text


def _write_and_load(path: Path, text: str) -> LoadedSuite:
    try:
        file = path.open("x", encoding="utf-8", newline="\n")
    except FileExistsError:
        raise _create_exists_error(path) from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    try:
        with file:
            file.write(text.replace(UNFILLED_PROMPT, '""  # Fill this in.'))
        tree = parse_yaml(text, path=path) if UNFILLED_PROMPT in text else None
        return load_suite(path, RunOptions(), tree=tree)
    except BaseException as error:
        path.unlink()
        if isinstance(error, OSError):
            raise InputError(f"cannot write {path}: {error.strerror}.") from None
        if isinstance(error, InputError):
            # Remove the line numbers, which refer to the deleted file.
            reasons = re.sub(rf"(?m)^({re.escape(str(path))}:\d+: )+", "", str(error))
            raise InputError(f"{path} was not written: {reasons}") from None
        raise


# The file given to `init --from`


def _is_trace_file(source: Path, request: InitRequest) -> bool:
    """With --map or --rows, the records of a trace file are the rows of a dataset."""
    return not request.has_row_options and detect_file_kind(source) is FileKind.TRACES


def _build_draft(source: Path, request: InitRequest) -> SuiteDraft:
    suffix = source.suffix.lower()
    if is_code_file(source.name):
        raise InputError(
            f"{source} is code, which init does not run. A promptfoo config must be YAML or JSON."
        )
    if suffix == ".txt" and (draft := _build_prompt_list_draft(source, request)):
        return draft
    if not _is_promptfoo_config(source, request):
        return build_dataset_draft(source, request)
    if request.has_row_options:
        raise InputError(
            f"--map, --rows and --sheet are for files of rows, and {source} is not one."
        )
    config = PromptfooConfig(source, csv_encoding=request.encoding)
    try:
        draft = build_promptfoo_draft(config, request)
    except TemplateLimitError as error:
        raise InputError(f"{source}: {error}") from None
    if request.encoding and all(path.suffix.lower() != ".csv" for path in config.files_read):
        raise InputError(f"--encoding applies to a config's CSV files, and {source} names none.")
    return draft


def _is_promptfoo_config(source: Path, request: InitRequest) -> bool:
    """Raise InputError for a suite. Rows may be under the same keys as either."""
    if request.rows_expression is not None or not is_document(source, request.encoding):
        return False
    document = None
    # Reading the file as rows reports the error, unless only `encoding` was needed.
    with suppress(InputError):
        document = read_tree(source).to_data()
    if not isinstance(document, dict):
        return False
    if "cases" in document and _is_suite(source, document):
        raise InputError(
            f"{source} is a suite already: tui-eval run {shlex.quote(str(source))}\n"
            "To read its cases as rows instead, add --rows cases"
        )
    match [document[key] for key in MAIN_KEYS if key in document]:
        case [[dict(row), *_]] if row.keys().isdisjoint(_PROMPTFOO_ENTRY_KEYS):
            columns = list(map(get_column_name, row))
            return not request.headings and not any(iter_usual_columns("prompt", columns))
        case sections:
            return bool(sections)


def _is_suite(source: Path, document: Json) -> bool:
    """A suite that fails to load is recognized by its keys."""
    with suppress(InputError):
        load_suite(source, RunOptions())
        return True
    entries = document["cases"] if isinstance(document["cases"], list) else []
    case_keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    return "dataset" in case_keys or {"prompt", "checks"} <= case_keys or "models" in document


def _build_prompt_list_draft(source: Path, request: InitRequest) -> SuiteDraft | None:
    """Read one prompt from each line. Return None for a table that was saved with tabs."""
    guessed_codecs: GuessedCodecs = {}
    with open_text(
        source, max_bytes=MAX_BYTES, encoding=request.encoding, guessed_codecs=guessed_codecs
    ) as file:
        lines = [line for line in file if line.strip()]
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return None
    if request.has_row_options:
        raise InputError(
            f"{source} is read as one prompt on each line, so it needs no --map or --sheet. "
            "If it is a table, give it the suffix .csv or .tsv."
        )
    prompts = []
    for prompt in map(str.strip, lines):
        prompts.append(f"\\{prompt}" if _NEEDS_ESCAPE.match(prompt) else prompt)
    if not prompts:
        raise InputError(f"{source} has no prompts.")
    guesses = ["Each line is a prompt, the first one too. The suite has its own copy of them."]
    guesses += list_encoding_notices(guessed_codecs)
    return SuiteDraft(fields={"cases": prompts}, guesses=guesses)
