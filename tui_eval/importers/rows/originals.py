"""Revert a spreadsheet's reformatting of an export, so that grades match the stored replies."""

from collections.abc import Iterator

from tui_eval.domain.errors import InputError
from tui_eval.domain.fingerprints import FINGERPRINT, FINGERPRINTED_COLUMNS, compute_fingerprint
from tui_eval.domain.text import Json
from tui_eval.formats.cells import escape_formula, is_reformatted
from tui_eval.formats.columns import FileRow
from tui_eval.importers.rows.fields import Fields, quote_text, read_row_fields
from tui_eval.reports.replies import build_step_columns
from tui_eval.storage import replies, runs, stored_cases
from tui_eval.storage.database import Store

_INTENTIONAL_EDIT_HINT = (
    f"If the change is meant, empty the row's '{FINGERPRINT}', "
    f"or add --map {FINGERPRINT}= for all rows."
)


class OriginalRows:
    """The stored replies by fingerprint. They are loaded lazily, newest run first."""

    def __init__(self, store: Store | None) -> None:
        self._remaining_rows = _iter_stored_rows(store) if store else iter(())
        self._by_fingerprint: dict[str, Json] = {}

    def restore_row(self, row: FileRow) -> FileRow:
        """Return `row` as it was exported, or raise InputError if it was edited.

        A row without a fingerprint is returned unchanged.
        """
        if not (row.values.get(FINGERPRINT) and "input_id" in row.values):
            return row
        fields = read_row_fields(row)
        expected_fingerprint = fields.get_text(FINGERPRINT).strip()
        cells = {name: fields.get_text(name) for name in FINGERPRINTED_COLUMNS}
        if compute_fingerprint(cells) == expected_fingerprint:
            return row
        original = self._find_original(expected_fingerprint)
        if original is None:
            raise InputError(
                "the row's case, model, output, transcript, context or ids have changed since it "
                "was exported, as when a spreadsheet turns 1.50 into 1.5, "
                "and this database lacks the original. "
                "Import it into the database that it came from, or import the untouched export "
                f"first. {_INTENTIONAL_EDIT_HINT}"
            )
        values = dict(row.values)
        for name, text in original.items():
            if not is_reformatted(text, displayed=cells[name]):
                raise InputError(
                    f"'{name}' was exported as {quote_text(text)} and is now "
                    f"{quote_text(cells[name])}, so the row's grade would go to another reply. "
                    f"Put the text back. {_INTENTIONAL_EDIT_HINT}"
                )
            values[name] = text if row.typed else escape_formula(text)
        return row._replace(values=values)

    def _find_original(self, expected_fingerprint: str) -> Json | None:
        while expected_fingerprint not in self._by_fingerprint:
            stored = next(self._remaining_rows, None)
            if stored is None:
                return None
            self._by_fingerprint[compute_fingerprint(stored)] = stored
        return self._by_fingerprint[expected_fingerprint]


def _iter_stored_rows(store: Store) -> Iterator[Json]:
    for run_id in reversed(runs.list_run_ids(store)):
        for case in list(stored_cases.load_case_rows(store, run_id)):
            # Fetch every row, so that no cursor stays open while the import writes.
            for reply in list(replies.iter_replies(store, run_id, case=case.id)):
                steps = Fields(build_step_columns(reply.transcript))
                yield {
                    "case": case.id,
                    "model": reply.model,
                    "output": reply.completion.output,
                    "input_id": case.input_id,
                    "context_id": case.context_id,
                    **{name: steps.get_text(name) for name in steps.values},
                }
