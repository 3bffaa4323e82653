"""Stream trace files, group their spans by trace, and convert the traces to reply rows."""

import pickle
import re
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import TextIO

import ijson

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_count, format_one_line, join_truncated
from tui_eval.formats.columns import FileRow
from tui_eval.formats.rows import read_rows
from tui_eval.formats.text import open_text
from tui_eval.importers.rows.conversations import build_input_columns
from tui_eval.importers.rows.replies import build_lost_call
from tui_eval.importers.traces.langfuse import read_langfuse_record
from tui_eval.importers.traces.otlp import read_otlp_span
from tui_eval.importers.traces.replies import Trace, build_trace
from tui_eval.importers.traces.spans import Span

# The ijson prefix of each object that is read: a document, Langfuse's records and OTLP's.
_RECORD_PREFIX = re.compile(
    r"""(?: item \.? )?
    (?: | trace | (?: data | (?: trace\. )? observations ) \.item
      | (?: resourceSpans | resource_spans | batches ) \.item\.
        (?: resource | \w+\.item\.spans\.item )
    )""",
    re.VERBOSE,
)
_CHUNK_LENGTH = 1 << 16
# What a value of an unexpected type or a missing key raises.
_SHAPE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_UNKNOWN_MODEL = "unknown"


class TraceFiles:
    """The traces of several files, over which the spans of one trace may be scattered.

    Spans are spooled to an unnamed temporary file, so memory holds only their offsets.
    """

    def __init__(self, paths: Sequence[Path], *, encoding: str | None) -> None:
        self._names = join_truncated([str(path) for path in paths])
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._spool.close)
        self._offsets_by_trace_id = defaultdict[str, list[int]](list)
        self._answering_models: set[str] = set()
        # By a notice's template, an ordered set of trace ids.
        self._ids_by_notice = defaultdict[str, dict[str, None]](dict)
        for path in paths:
            for span in _iter_spans(path, encoding):
                if not span.trace_id.strip():
                    raise InputError(f"{path}: a span has an empty trace id.")
                self._offsets_by_trace_id[span.trace_id].append(self._spool.tell())
                pickle.dump(span, self._spool)
                if not span.error:
                    self._answering_models.add(span.model)

    def add_notice(self, template: str, trace_id: str) -> None:
        """Name `trace_id` in a notice. `template` has {} for a count such as "2 traces"."""
        self._ids_by_notice[template][format_one_line(trace_id)] = None

    def list_notices(self) -> list[str]:
        """They are complete once the traces have been iterated."""
        return [
            template.replace("{}", format_count(len(ids), "trace"), 1)
            + f": {join_truncated(list(ids))}."
            for template, ids in self._ids_by_notice.items()
        ]

    def create_empty_error(self) -> InputError:
        notices = self.list_notices() or ["It has no spans."]
        if any("no messages" in notice for notice in notices):
            notices.append("Enable the capture of message content, and export inputs and outputs.")
        return InputError(f"{self._names}: no trace can be used. {' '.join(notices)}")

    def iter_traces(self) -> Iterator[Trace]:
        for trace_id, offsets in self._offsets_by_trace_id.items():
            try:
                trace = build_trace([self._load_span(offset) for offset in offsets])
            except InputError as error:
                self.add_notice(f"Left out {{}} {error}", trace_id)
                continue
            except _SHAPE_ERRORS:
                self.add_notice("Left out {} with messages in an unknown form", trace_id)
                continue
            for template in trace.notices:
                self.add_notice(template, trace_id)
            yield replace(trace, model=self._resolve_model(trace.model) or _UNKNOWN_MODEL)

    def _load_span(self, offset: int) -> Span:
        self._spool.seek(offset)
        span: Span = pickle.load(self._spool)
        return span

    def _resolve_model(self, name: str) -> str:
        """Map a failed call's model to the dated version that the other calls report."""
        if name in self._answering_models:
            return name
        pattern = re.compile(rf"{re.escape(name)}-\d{{4}}[\d-]*")
        return max(filter(pattern.fullmatch, self._answering_models), default=name)

    def iter_rows(self, case_ids: Collection[str] | None) -> Iterator[FileRow]:
        """Yield a row per trace, or only per trace in `case_ids`, which are a suite's."""
        row_count = 0
        for trace in self.iter_traces():
            if case_ids is not None and trace.id not in case_ids:
                self.add_notice("Left out {} whose id is no case of the suite", trace.id)
                continue
            row_count += 1
            yield FileRow(line=row_count, values=_build_row(trace), typed=True)
        if not row_count:
            raise self.create_empty_error()


def _build_row(trace: Trace) -> Json:
    return {
        "case": trace.id,
        "model": trace.model,
        **build_input_columns(trace.messages, tools=trace.tools),
        "transcript": trace.transcript,
        "context": trace.context,
        "metadata": trace.metadata,
        "finish_reason": trace.finish_reason,
        **trace.usage,
        **(build_lost_call(trace.error, cause="error") if trace.error else {}),
    }


def _iter_spans(path: Path, encoding: str | None) -> Iterator[Span]:
    resource: Json = {}
    for prefix, record in _iter_records(path, encoding):
        try:
            if prefix.endswith(".resource"):
                resource = record
            elif prefix.endswith(".spans.item"):
                yield read_otlp_span(record, resource=resource)
            elif span := read_langfuse_record(record):
                yield span
        except _SHAPE_ERRORS as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            name = format_one_line(str(record.get("name")))
            raise InputError(f"{path}: the span '{name}' is invalid ({reason}).") from None


def _iter_records(path: Path, encoding: str | None) -> Iterator[tuple[str, Json]]:
    if path.suffix.lower() == ".csv":
        for row in read_rows(path, lambda names: "id" in names, encoding=encoding):
            yield "", row.values
        return
    with open_text(path, encoding=encoding) as file:
        try:
            yield from _iter_json_records(file)
        except (ijson.JSONError, UnicodeDecodeError) as error:
            reason = format_one_line(str(error).splitlines()[0])
            raise InputError(f"{path}: not valid JSON ({reason}).") from None


def _iter_json_records(file: TextIO) -> Iterator[tuple[str, Json]]:
    """Yield each record with its prefix. A nested record is left out of the one around it."""
    events = ijson.sendable_list()
    # With `use_float`, an integer beyond 64 bits would be a parse error.
    parser = ijson.parse_coro(events, multiple_values=True)
    open_records = [("<none>", ijson.ObjectBuilder())]
    while chunk := file.read(_CHUNK_LENGTH):
        parser.send(chunk.encode())
        for prefix, event, value in events:
            if event == "start_map" and _RECORD_PREFIX.fullmatch(prefix):
                open_records.append((prefix, ijson.ObjectBuilder()))
            record_prefix, builder = open_records[-1]
            builder.event(event, float(value) if type(value) is Decimal else value)
            if event == "end_map" and prefix == record_prefix:
                open_records.pop()
                yield prefix, builder.value
        events.clear()
    parser.close()
