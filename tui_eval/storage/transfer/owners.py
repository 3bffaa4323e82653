"""Distinguish the owner of a copied run from a colleague who has the same login name.

In the copy, the owner's name has a suffix, so that the colleague starts with no grades. A merge
recognizes the suffix, and asks who graded under the plain name.
"""

from tui_eval.storage.database import Store

_OWNER_SUFFIX = " (owner)"


def strip_owner_suffix(grader: str) -> str:
    return grader.removesuffix(_OWNER_SUFFIX)


def get_name_in_copy(grader: str, *, owner: str) -> str:
    """A name that already has the suffix gets another, so that distinct names stay distinct."""
    if grader == owner or grader.startswith(f"{owner}{_OWNER_SUFFIX}"):
        return f"{grader}{_OWNER_SUFFIX}"
    return grader


def is_copy(store: Store) -> bool:
    """Return whether `export` created this database."""
    return store.fetch_row("select 1 from copied_by") is not None


def list_owner_names(source: Store) -> set[str]:
    """List the plain names of the owners of a copy, or of an export from one."""
    names = {owner for (owner,) in source.iter_rows("select owner from copied_by")}
    for (grader,) in source.iter_rows(
        "select grader from latest_grades union select grader from reply_notes"
    ):
        if grader != strip_owner_suffix(grader):
            names.add(strip_owner_suffix(grader))
    return names


def get_last_copied_note_time(source: Store) -> float | None:
    """Return the timestamp of the newest note that a copy was created with."""
    row = source.fetch_row("select last_note_at from copied_by")
    return row[0] if row else None
