"""Convert traces to cases that replay them, with the recorded tool results and answer."""

import sys
from collections import defaultdict
from pathlib import Path

from tui_eval.checks.kinds.tool_validation import check_arguments
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentPart, Message, TextPart, ToolCall, parse_messages
from tui_eval.domain.text import Json, compute_hash, parse_json_or_text, to_json
from tui_eval.formats.text import MEGABYTE
from tui_eval.importers.suites.draft import InitRequest, SuiteDraft
from tui_eval.importers.traces.files import TraceFiles
from tui_eval.importers.traces.replies import Trace
from tui_eval.suite.fields.messages import build_messages
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.fields.tools import build_tools, skip_listing
from tui_eval.suite.included_files import FILE_PREFIX
from tui_eval.suite.syntax.tree import MAX_BYTES

_SENDABLE_URL_PREFIXES = ("data:", "https://", "http://")


def build_trace_draft(source: Path, request: InitRequest) -> SuiteDraft:
    files = TraceFiles([source], encoding=request.encoding)
    schemas = SchemaLoader(request.path.parent)
    cases: dict[str, Json] = {}
    size = 0
    for trace in files.iter_traces():
        try:
            _check_sendable(trace.messages)
            build_tools(trace.tools, schemas, skip_listing)
        except InputError as error:
            files.add_notice(f"Left out {{}} ({str(error).rstrip('.')})", trace.id)
            continue
        case = _build_input_fields(trace, keep_system=not request.system)
        if tools := _build_tools(trace, files):
            case["tools"] = tools
        # Otherwise a frequent prompt would count once for each wording of its answer.
        key = compute_hash(case)
        if key in cases:
            files.add_notice("Left out {} with the messages and tools of an earlier one", trace.id)
            continue
        optional_fields = {"reference": _build_reference(trace), "metadata": trace.metadata}
        case |= {name: value for name, value in optional_fields.items() if value}
        cases[key] = {"id": trace.id, "group": source.stem, **case}
        size += len(to_json(case))
        if size > MAX_BYTES:
            limit = MAX_BYTES // MEGABYTE
            raise InputError(f"{source}: the cases exceed a suite's {limit} MB. Export fewer.")
    if not cases:
        raise files.create_empty_error()

    guesses = ["Each trace is a case. Its recorded answer is the reference, and may be wrong."]
    if any("results" in tool for case in cases.values() for tool in case.get("tools", [])):
        guesses.append(
            "A tool returns its recorded result for the recorded arguments, and an error for "
            "others. To answer any call, as for a search query, delete the entry's 'arguments'."
        )
    if request.system:
        guesses.append("--system is sent in place of a trace's leading system prompt.")
    warnings = ["Request parameters, such as temperature and response_format."]
    return SuiteDraft(
        fields={"cases": list(cases.values())},
        guesses=guesses,
        conversion_warnings=warnings + files.list_notices(),
    )


def _escape_text(text: str) -> str:
    """Keep `text` from naming a file. It is interned, so that YAML writes a long one once."""
    return sys.intern(f"\\{text}" if text.lstrip("\\").startswith(FILE_PREFIX) else text)


def _build_input_fields(trace: Trace, *, keep_system: bool) -> Json:
    messages = [message | {"content": _escape_content(message)} for message in trace.messages]
    fields = {}
    match messages:
        case [{"role": "system" | "developer"}, _, *_] if not keep_system:
            del messages[0]
        case [{"role": "system", "content": str(system)}, _, *_]:
            fields["system"] = system
            del messages[0]
    match messages:
        case [{"role": "user", "content": str(prompt)}]:
            return fields | {"prompt": prompt}
    return fields | {"messages": messages}


def _escape_content(message: Json) -> str | list[Json]:
    content = message["content"]
    if isinstance(content, str):
        return _escape_text(content)
    return [
        part | {"text": _escape_text(str(part["text"]))} if "text" in part else part
        for part in content
    ]


def _check_sendable(messages: list[Json]) -> None:
    for message in parse_messages(messages):
        for part in message.content:
            has_data = isinstance(part, AttachmentPart) and part.url.startswith(
                _SENDABLE_URL_PREFIXES
            )
            if not (has_data or isinstance(part, TextPart)):
                raise InputError("a message has a part that is not text, an image or a PDF.")
    build_messages({"messages": messages})


def _build_reference(trace: Trace) -> str:
    if trace.error or Completion(finish_reason=trace.finish_reason).truncated:
        return ""
    answer = next(fields for fields in reversed(trace.transcript) if fields["role"] == "assistant")
    message = Message(answer)
    lines = [message.text] if message.content else []
    return _escape_text("\n".join([*lines, *map(str, message.tool_calls)]))


def _build_tools(trace: Trace, files: TraceFiles) -> list[Json]:
    tools = {tool["name"]: dict(tool) for tool in trace.tools}
    calls_by_id: dict[str, ToolCall] = {}
    # By tool name, and then by the hash of the arguments.
    entries = defaultdict[str, dict[str, Json]](dict)
    for message in trace.transcript:
        for call in map(ToolCall.from_json, message.get("tool_calls", [])):
            calls_by_id[call.id] = call
            if call.name not in tools:
                files.add_notice("Inferred a tool's definition from its call in {}", trace.id)
                tools[call.name] = _infer_definition(call.name, trace)
        if message["role"] != "tool":
            continue
        call = calls_by_id[message["tool_call_id"]]
        if entry := _build_result_entry(call, message, tools[call.name]):
            key = compute_hash(entry["arguments"])
            if entries[call.name].get(key, entry) != entry:
                files.add_notice("Kept only the last result of a repeated call in {}", trace.id)
            entries[call.name][key] = entry
    for name, tool in tools.items():
        if "description" in tool:
            tool["description"] = _escape_text(tool["description"])
        if name in entries:
            # An entry matches any call that contains its arguments, so the most specific is first.
            tool["results"] = sorted(
                entries[name].values(), key=lambda entry: -len(entry["arguments"])
            )
    return list(tools.values())


def _infer_definition(name: str, trace: Trace) -> Json:
    properties: Json = {}
    for message in trace.transcript:
        for call in map(ToolCall.from_json, message.get("tool_calls", [])):
            arguments = parse_json_or_text(call.arguments)
            if call.name == name and isinstance(arguments, dict):
                properties |= {key: {} for key in arguments}
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


def _build_result_entry(call: ToolCall, result: Json, tool: Json) -> Json | None:
    """Return None for invalid arguments, which a run answers with an error of its own."""
    arguments = parse_json_or_text(call.arguments)
    if not isinstance(arguments, dict):
        return None
    try:
        check_arguments(arguments, tool.get("parameters", {}), subject=call.name)
    except InputError:
        return None
    if result.get("is_error"):
        error = result["content"].removeprefix("Error: ")
        return {"arguments": arguments, "error": error or "failed"}
    return {"arguments": arguments, "result": _escape_text(result["content"])}
