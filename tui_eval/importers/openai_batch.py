"""Convert OpenAI batches to reply rows. A batch has up to three files: input, output and errors."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, join_truncated, to_json
from tui_eval.formats.columns import FileRow
from tui_eval.formats.conversations import parse_conversation
from tui_eval.formats.rows import read_rows
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.rows.conversations import build_input_columns, flatten_messages
from tui_eval.importers.rows.fields import Fields, create_import_error
from tui_eval.importers.rows.replies import build_lost_call, build_missing_reply
from tui_eval.providers.apis import openai_chat, openai_responses
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.apis.registry import Api
from tui_eval.providers.apis.reply_errors import ReplyTerminatedError
from tui_eval.providers.http.failures import ErrorResponse, ReplyBodyError
from tui_eval.providers.keys import ApiKey

_HTTP_OK = 200
_UNSUPPORTED_BATCH_MESSAGE = "only batches of chat completions and of Responses can be imported."


@dataclass(frozen=True, kw_only=True)
class _OutputFile:
    path: Path
    # Empty if it has only failed requests, which name no model.
    model: str
    ids: set[str]
    # The subset of `ids` that got a reply.
    replied_ids: set[str]


@dataclass(frozen=True, kw_only=True)
class _InputFile:
    path: Path
    # The requested name. An output may append a date to it.
    model: str
    ids: list[str]


class Batches:
    def __init__(self, *, inputs: list[Path], outputs: list[Path], flags: ImportFlags) -> None:
        self._flags = flags
        # By custom_id.
        self._requests: dict[str, Json] = {}
        self._outputs = [self._scan_output(path) for path in outputs]
        self._inputs = [self._read_input(path) for path in inputs]
        self._inputs_without_replies = self._list_inputs_without_replies()
        self._models = {
            output.path: output.model or self._find_error_file_model(output)
            for output in self._outputs
        }
        for input_file in self._inputs_without_replies:
            self._models[input_file.path] = input_file.model
            self._outputs.append(
                _OutputFile(
                    path=input_file.path, model=input_file.model, ids=set(), replied_ids=set()
                )
            )

    def iter_paths_with_rows(self) -> Iterator[Path]:
        """Yield each path, except that of an error file whose requests were all retried."""
        for output in self._outputs:
            superseded = self._find_superseded_requests(output.path)
            has_results = output.replied_ids or output.ids - superseded
            if has_results or any(self._iter_unanswered_ids(output.path)):
                yield output.path

    def iter_rows(self, path: Path) -> Iterator[FileRow]:

        def build_row(number: int, custom_id: str, columns: Json) -> FileRow:
            request = self._requests.get(custom_id, {})
            values = request | columns | {"case": custom_id, "model": self._models[path]}
            return FileRow(number, values, typed=True)

        superseded = self._find_superseded_requests(path)
        is_input = any(input_file.path == path for input_file in self._inputs)
        lines = () if is_input else self._iter_lines(path, _build_result_columns)
        number = 0
        for number, custom_id, columns in lines:
            if "error" in columns and custom_id in superseded:
                continue
            if self._inputs and custom_id not in self._requests:
                raise InputError(
                    f"{path}:{number}: the batch's input has no custom_id '{custom_id}'."
                )
            yield build_row(number, custom_id, columns)
        missing = build_missing_reply("the batch has no result for it")
        for custom_id in self._iter_unanswered_ids(path):
            yield build_row(number, custom_id, missing)

    def _iter_lines(
        self, path: Path, build_columns: Callable[[Json], Json]
    ) -> Iterator[tuple[int, str, Json]]:
        """Yield the number, the custom_id and the columns of each line."""
        for row in read_rows(path, count_expected_columns=len, encoding=self._flags.encoding):
            location = f"{path}:{row.line}"
            custom_id = Fields(row.values).get_text("custom_id").strip()
            if not custom_id:
                raise InputError(f"{location}: the line has no custom_id.")
            try:
                columns = build_columns(row.values)
            except InputError as error:
                raise create_import_error(location, error) from None
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise InputError(
                    f"{location}: this is not a line of an OpenAI batch ({error})."
                ) from None
            yield row.line, custom_id, columns

    def _read_input(self, path: Path) -> _InputFile:
        """Read an input file, and add its requests to `_requests`."""
        ids = []
        model = ""
        for number, custom_id, request in self._iter_lines(path, _build_request_columns):
            model = str(request.pop("model") or "")
            first = self._requests.setdefault(custom_id, request)
            if first != request:
                raise InputError(
                    f"{path}:{number}: '{custom_id}' has a different request in an earlier line or "
                    "file. To compare two prompts, give only one input, or use --suite instead."
                )
            ids.append(custom_id)
        if _collect_ids(self._outputs).isdisjoint(ids):
            raise InputError(f"{path} has no custom_id in common with the batch's output.")
        return _InputFile(path=path, model=model, ids=ids)

    def _list_inputs_without_replies(self) -> list[_InputFile]:
        """List the input files of the models that no output names."""
        requested_models = {input_file.model for input_file in self._inputs if input_file.model}
        output_models = {output.model for output in self._outputs if output.model}
        missing_count = len(requested_models) - len(output_models)
        if missing_count <= 0:
            return []
        missing_models = set(requested_models)
        for model in output_models:
            # Take the longest prefix, because gpt-4o-mini also starts with gpt-4o.
            names = [name for name in requested_models if model.startswith(name)]
            missing_models.discard(max(names, key=len, default=""))
        if len(missing_models) > missing_count:
            raise InputError(
                f"the inputs ask for {join_truncated(sorted(requested_models))}, "
                f"but the replies are from {join_truncated(sorted(output_models))}, "
                "so the missing outputs are ambiguous. Leave out each input that has no output."
            )
        return [input_file for input_file in self._inputs if input_file.model in missing_models]

    def _scan_output(self, path: Path) -> _OutputFile:
        models = set()
        ids = set()
        replied_ids = set()
        for _, custom_id, columns in self._iter_lines(path, _build_result_columns):
            ids.add(custom_id)
            if "error" not in columns:
                replied_ids.add(custom_id)
            if model := columns["model"]:
                models.add(str(model))
        if len(models) > 1:
            names = join_truncated(sorted(models))
            raise InputError(
                f"{path} has replies from {names}, so it is not one batch. "
                "Give each batch's output as a file of its own."
            )
        return _OutputFile(
            path=path, model=min(models, default=""), ids=ids, replied_ids=replied_ids
        )

    def _find_error_file_model(self, errors: _OutputFile) -> str:
        """Return the only model whose output has no reply to the requests in `errors`."""
        candidates = {input_file.model for input_file in self._inputs_without_replies}
        for output in self._outputs:
            if output.model and output.replied_ids.isdisjoint(errors.ids):
                candidates.add(output.model)
        if len(candidates) != 1 or self._flags.by_file:
            raise InputError(
                f"{errors.path} has only failed requests, and does not say which model's they "
                "are. Give the batch's input and output instead: a request with no result is a "
                "lost call."
            )
        return candidates.pop()

    def _iter_outputs_of_same_model(self, path: Path) -> Iterator[_OutputFile]:
        for output in self._outputs:
            if self._flags.by_file and output.path != path:
                continue
            if self._models[output.path] == self._models[path]:
                yield output

    def _find_superseded_requests(self, path: Path) -> set[str]:
        """Return the ids whose failure in `path` is ignored, because they were retried."""
        ids = set()
        is_later = False
        for output in self._iter_outputs_of_same_model(path):
            ids |= output.ids if is_later else output.replied_ids
            if output.path == path:
                is_later = True
        return ids

    def _iter_unanswered_ids(self, path: Path) -> Iterator[str]:
        """Yield the ids of a model's requests with no result, if `path` is its first file."""
        outputs = list(self._iter_outputs_of_same_model(path))
        if path != outputs[0].path:
            return
        answered_ids = _collect_ids(outputs)
        requested_ids = []
        for input_file in self._inputs:
            if input_file in self._inputs_without_replies:
                is_same_model = input_file.model == self._models[path]
            else:
                is_same_model = not answered_ids.isdisjoint(input_file.ids)
            if is_same_model:
                requested_ids += input_file.ids
        for custom_id in dict.fromkeys(requested_ids):
            if custom_id not in answered_ids:
                yield custom_id


def _collect_ids(outputs: Iterable[_OutputFile]) -> set[str]:
    return set[str]().union(*(output.ids for output in outputs))


# One line: a request or its result, for chat completions or Responses


def _build_request_columns(line: Json) -> Json:
    body = line["body"]
    raw_messages = body.get("messages") or body.get("input")
    if not raw_messages:
        raise InputError(_UNSUPPORTED_BATCH_MESSAGE)
    if isinstance(raw_messages, str):
        raw_messages = [{"role": "user", "content": raw_messages}]
    messages = [_convert_input_item(entry) for entry in raw_messages]
    if body.get("instructions"):
        messages.insert(0, {"role": "system", "content": body["instructions"]})
    conversation = parse_conversation(messages)
    raw_tools = body.get("tools") or []
    tools = [tool.get("function", tool) for tool in raw_tools]
    columns = build_input_columns(flatten_messages(conversation), tools=tools)
    return columns | {"model": body.get("model")}


def _convert_input_item(entry: Json) -> Json:
    """Give a role to a tool call or tool result, which has none in the Responses API."""
    if "role" in entry:
        return entry
    role = "tool" if entry["type"].endswith("_output") else "assistant"
    return {"role": role, "content": to_json(entry)}


def _build_result_columns(line: Json) -> Json:
    """Convert a line of an output file. 'model' is None for a failed request."""
    response = line.get("response") or {}
    body = response.get("body") or {}
    status = response.get("status_code", _HTTP_OK)
    error = line.get("error") or body.get("error")
    if error or status != _HTTP_OK or not body:
        columns = _build_error_columns(error or f"HTTP {status}, with no reply")
    elif "choices" in body:
        columns = _build_chat_columns(body)
    elif "output" in body:
        columns = _build_responses_columns(body)
    else:
        raise InputError(_UNSUPPORTED_BATCH_MESSAGE)
    return columns | {"model": body.get("model")}


def _build_error_columns(error: object) -> Json:
    message = ErrorResponse(status=_HTTP_OK, body=json.dumps(error)).message
    return build_lost_call(message, cause="error")


def _build_chat_columns(body: Json) -> Json:
    choices = body["choices"]
    if len(choices) > 1:
        raise InputError(
            f"expected 1 entry in 'choices', got {len(choices)}. Only n=1 is supported."
        )
    if choices and "message" not in choices[0]:
        raise InputError(_UNSUPPORTED_BATCH_MESSAGE)
    return _read_reply_columns(body, api=openai_chat)


def _read_reply_columns(body: Json, *, api: Api) -> Json:
    reply = PartialReply(ApiKey(), now=monotonic)
    try:
        api.read_response_body(json.dumps(body), reply)
    except ReplyBodyError as failure:
        return _build_error_columns(failure.error)
    except ReplyTerminatedError as termination:
        reply.finish_reason = termination.finish_reason
        reply.failed = False
    if reply.failed or not reply.received:
        return _build_error_columns("the response has no reply")
    usage = api.read_usage(reply.usage_fields)
    completion = reply.build_completion(model=Model(name=""), usage=usage, streamed=False)
    return {
        "output": completion.output,
        "reasoning": completion.reasoning,
        "tool_calls": [call.to_json() for call in completion.tool_calls],
        "finish_reason": completion.finish_reason,
        "refused": completion.refused,
        "input_tokens": completion.input_tokens,
        "output_tokens": completion.output_tokens,
        "cost_usd": completion.cost_usd,
    }


def _build_responses_columns(body: Json) -> Json:
    status = body.get("status", "completed")
    if status not in ("completed", "incomplete"):
        return _build_error_columns(f"the response is {status}")
    return _read_reply_columns(body, api=openai_responses)
