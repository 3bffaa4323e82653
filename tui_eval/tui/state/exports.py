"""Exports that are started from the app. They never overwrite a file."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import count
from pathlib import Path

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.suite import Run
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.renderers.markdown import render_table_report
from tui_eval.reports.renderers.write import SUFFIXES, render_file, write_file
from tui_eval.storage.database import Store
from tui_eval.tui.state.loader import Loader

_MAX_STEM_LENGTH = 50


class Exports:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._pending_export: Future[Path] | None = None

    def start_export(self, run: Run, *, file_format: str, slice_fields: Sequence[str]) -> None:
        """Start writing an export into the working directory."""
        if self._pending_export:
            raise ActionRejectedError("An export is still being written.")

        def write(store: Store) -> Path:
            path = _find_unused_path(run, SUFFIXES[file_format])
            chunks = render_file(store, run, file_format, replies=False, slice_fields=slice_fields)
            write_file(path, chunks)
            return path

        self._pending_export = self._loader.submit(write, reply_count=run.planned_reply_count)

    def pop_finished_path(self) -> Path | None:
        """Return the path of a finished export once, and otherwise None.

        Raise any error from writing it.
        """
        future = self._pending_export
        if future is None or not future.done():
            return None
        self._pending_export = None
        return future.result()


def render_markdown(table: DecisionTable, slice_fields: Sequence[str]) -> str:
    if slice_fields:
        table = replace(table, slice_fields=slice_fields)
    return "".join(render_table_report(table))


def _find_unused_path(run: Run, suffix: str) -> Path:
    suite = re.sub(r"\W", "-", run.suite[:_MAX_STEM_LENGTH])
    stem = f"{suite}-run{run.id}"
    path = Path(f"{stem}{suffix}")
    numbers = count(2)
    while path.exists():
        path = Path(f"{stem}-{next(numbers)}{suffix}")
    return path
