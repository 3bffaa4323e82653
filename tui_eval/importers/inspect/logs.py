"""Convert Inspect logs to reply rows. Logs are read together, so that they yield the same cases."""

import io
import shutil
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import Json, from_json, join_truncated
from tui_eval.formats.archives import MAX_UNCOMPRESSED_BYTES, open_archive
from tui_eval.formats.columns import FileRow
from tui_eval.formats.text import open_text
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.inspect.samples import (
    InspectScore,
    build_outcome_columns,
    build_question_columns,
    build_reply_columns,
    read_scores,
    resolve_attachments,
)
from tui_eval.importers.rows.fields import create_import_error
from tui_eval.importers.rows.replies import MAX_REPEATS, build_missing_reply

_NO_SCORER = "none"
_ZSTANDARD = 93
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTANDARD)
# zstd decompresses a whole block at once, regardless of the size that the archive declares.
_BLOCK_BYTES = 4096


class _SampleKey(NamedTuple):
    id: str
    epoch: int


@dataclass(frozen=True, kw_only=True, slots=True)
class _Sample:
    question: Json
    reply: Json
    scores: dict[str, InspectScore]


@dataclass(frozen=True, kw_only=True)
class _Log:
    path: Path
    task: str
    model: str
    sample_ids: list[str]
    epochs: int
    samples: dict[_SampleKey, _Sample]

    def iter_planned_keys(self) -> Iterator[_SampleKey]:
        for sample_id in self.sample_ids:
            for epoch in range(1, self.epochs + 1):
                yield _SampleKey(id=sample_id, epoch=epoch)

    @property
    def scorers(self) -> set[str]:
        return {name for sample in self.samples.values() for name in sample.scores}

    @property
    def has_replies(self) -> bool:
        return any("output" in sample.reply for sample in self.samples.values())


class InspectLogs:
    def __init__(self, paths: list[Path], flags: ImportFlags, *, has_suite: bool) -> None:
        self._logs = {path: _read_log(path, encoding=flags.encoding) for path in paths}
        self._by_file = flags.by_file
        self._logs_by_task: dict[str, list[_Log]] = {}
        for log in self._logs.values():
            self._logs_by_task.setdefault(log.task, []).append(log)
        # A suite's checks replace the log's scorers.
        selected = (_NO_SCORER,) if has_suite else flags.scorers
        self._reject_unknown_scorers(selected)
        self._scorers_by_task = {
            task: _list_shared_scorers(logs, selected=selected)
            for task, logs in self._logs_by_task.items()
        }

    def get_task(self, path: Path) -> str:
        return self._logs[path].task

    def iter_notices(self) -> Iterator[str]:
        for task, scorers in self._scorers_by_task.items():
            if len(scorers) > 1:
                yield (
                    f"In {task}, a reply scores the lowest of {join_truncated(scorers)}. "
                    "To use only some of them, add --scorer NAME."
                )

    def iter_rows(self, path: Path) -> Iterator[FileRow]:
        log = self._logs[path]
        task_logs = self._logs_by_task[log.task]
        questions: dict[str, Json] = {}
        for other_log in [*task_logs, log]:
            for key, sample in other_log.samples.items():
                questions[key.id] = sample.question
        model_logs = []
        if not self._by_file:
            model_logs = [other_log for other_log in task_logs if other_log.model == log.model]

        keys = dict.fromkeys([*log.iter_planned_keys(), *log.samples])
        for number, key in enumerate(keys, start=1):
            if key in log.samples:
                values = self._build_sample_columns(log, key)
            elif any(key in other_log.samples for other_log in model_logs):
                continue
            else:
                question = questions.get(key.id, {})
                values = question | build_missing_reply("the log lacks this sample")
            values |= self._build_case_columns(log, key.id)
            values["model"] = log.model
            values["repeat"] = key.epoch
            yield FileRow(line=number, values=values, typed=True)

    def _build_case_columns(self, log: _Log, sample_id: str) -> Json:
        if len(self._logs_by_task) == 1:
            return {"case": sample_id}
        return {"case": f"{log.task}/{sample_id}", "group": log.task}

    def _build_sample_columns(self, log: _Log, key: _SampleKey) -> Json:
        sample = log.samples[key]
        values = sample.question | sample.reply
        if "output" not in values:
            return values
        scorers = self._scorers_by_task[log.task]
        try:
            return values | build_outcome_columns(sample.scores, scorers=scorers)
        except InputError as error:
            raise create_import_error(f"{log.path}, sample {key.id}", error) from None

    def _reject_unknown_scorers(self, selected: tuple[str, ...]) -> None:
        known = {_NO_SCORER}.union(*(log.scorers for log in self._logs.values()))
        for name in selected:
            if name not in known:
                hint = format_suggestion(name, sorted(known))
                raise InputError(f"no log has the scorer '{name}'. {hint}")


def _list_shared_scorers(logs: list[_Log], *, selected: tuple[str, ...]) -> list[str]:
    """Return the scorers to use. Raise InputError unless every log with replies has them all."""
    logs_with_replies = [log for log in logs if log.has_replies]
    scorers = {name for log in logs_with_replies for name in log.scorers}
    if selected:
        scorers.intersection_update(selected)
    for log in logs_with_replies:
        if missing_scorers := sorted(scorers - log.scorers):
            raise InputError(
                f"{log.path} has no scores from {join_truncated(missing_scorers)}, "
                f"but another log of {log.task} has. Name a scorer that all of them have with "
                "--scorer NAME, or add --scorer none and grade the replies yourself."
            )
    return sorted(scorers)


def _read_log(path: Path, *, encoding: str | None) -> _Log:
    try:
        return _parse_log(_iter_header_and_samples(path, encoding=encoding), path=path)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: this is not a complete Inspect log ({reason}).") from None


def _parse_log(parts: Iterator[Json], *, path: Path) -> _Log:
    header = next(parts)
    spec = header["eval"]
    samples = {}
    for part in parts:
        sample = resolve_attachments(part)
        key = _SampleKey(id=str(sample["id"]), epoch=int(sample["epoch"]))
        samples[key] = _Sample(
            question=build_question_columns(sample),
            reply=build_reply_columns(sample, model=spec["model"]),
            scores=read_scores(sample),
        )
    if not samples:
        raise InputError(f"{path} has no samples. Inspect leaves them out with --no-log-samples.")

    dataset = spec.get("dataset") or {}
    sample_ids = dataset.get("sample_ids")
    if sample_ids is None and header.get("status") != "success":
        raise InputError(
            f"{path} is unfinished, and does not say which samples it lacks. "
            "Finish it with `inspect eval-retry`."
        )
    config = spec.get("config") or {}
    epochs = int(config.get("epochs") or 1)
    if epochs > MAX_REPEATS:
        raise InputError(f"{path} has more than {MAX_REPEATS} epochs.")
    return _Log(
        path=path,
        task=str(spec["task"]),
        model=str(spec["model"]),
        sample_ids=[str(sample_id) for sample_id in sample_ids or []],
        epochs=epochs,
        samples=samples,
    )


# The JSON file or the .eval archive


def _iter_header_and_samples(path: Path, *, encoding: str | None) -> Iterator[Json]:
    """Yield the header, then each sample. ijson is not used, because a score may be NaN."""
    if path.suffix.lower() == ".eval" or zipfile.is_zipfile(path):
        yield from _iter_archived_parts(path)
        return
    with open_text(path, max_bytes=MAX_UNCOMPRESSED_BYTES, encoding=encoding) as file:
        log = from_json(file.read())
    yield log
    yield from log.get("samples") or []


def _iter_archived_parts(path: Path) -> Iterator[Json]:
    with open_archive(path) as archive:
        compression_methods = {member.compress_type for member in archive.infolist()}
    if not compression_methods.issubset(_COMPRESSION_METHODS):
        raise InputError(f"{path} has an unsupported compression method.")
    with _get_zip_file_class(needs_zstd=_ZSTANDARD in compression_methods)(path) as archive:
        # A retried sample has two entries, and opening its name reads the later one.
        names = list(dict.fromkeys(archive.namelist()))
        # A log that is still being written has no header yet.
        header = "header.json" if "header.json" in names else "_journal/start.json"
        samples = [name for name in names if name.startswith("samples/") and name.endswith(".json")]
        if any(name.endswith("/skeleton.json") for name in samples):
            raise InputError(
                f"{path} has its samples in chunks, which cannot be read. "
                "Import the log that it was converted from."
            )
        for name in [header, *samples]:
            yield from_json(_read_member(archive, name, path=path))


def _get_zip_file_class(*, needs_zstd: bool) -> Any:
    if needs_zstd and sys.version_info < (3, 14):
        from backports.zstd.zipfile import ZipFile

        return ZipFile
    return zipfile.ZipFile


def _read_member(archive: zipfile.ZipFile, name: str, *, path: Path) -> str:
    buffer = io.BytesIO()
    try:
        with archive.open(name) as file:
            shutil.copyfileobj(file, buffer, _BLOCK_BYTES)
    # Each zip reader and compression method raises its own exception types.
    except Exception as error:
        raise InputError(f"{path} is damaged: {name} cannot be decompressed ({error}).") from None
    return buffer.getvalue().decode()
