"""The `fingerprint` column of an exported reply, which detects edits to the row."""

from tui_eval.domain.text import Json, compute_hash, to_string

FINGERPRINT = "fingerprint"
# The columns that identify the reply that a row's grade belongs to.
_REQUIRED_COLUMNS = ("case", "model", "output", "input_id", "context_id")
# These are hashed only if one is set, so that the fingerprints of earlier exports stay valid.
STEP_COLUMNS = ("transcript", "context")
FINGERPRINTED_COLUMNS = (*_REQUIRED_COLUMNS, *STEP_COLUMNS)


def compute_fingerprint(row: Json) -> str:
    """Hash `row`. The `fp` prefix stops spreadsheets from parsing the result as a number."""
    texts = [row.get(name) or "" for name in _REQUIRED_COLUMNS]
    if any(map(row.get, STEP_COLUMNS)):
        texts += [to_string(row.get(name) or "") for name in STEP_COLUMNS]
    return f"fp{compute_hash(*texts)}"
