"""User-facing exceptions. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_CHOICES = 20


class TuiEvalError(Exception):
    """Base class. The message names the cause and, where possible, the fix."""


class InputError(TuiEvalError):
    """A file, flag or environment variable is invalid."""


class ActionRejectedError(TuiEvalError):
    """A key has no effect in the current state. The message gives the reason."""


class StoreError(TuiEvalError):
    """The database could not be read or written."""


class StoreLockedError(StoreError):
    """Another process holds the database lock. The write can be retried."""


class GradeConflictError(StoreError):
    """Saving a grade would overwrite one that its grader has not seen."""


def format_suggestion(name: str, known: Iterable[str]) -> str:
    """Return a hint for the unknown name `name`: the closest match in `known`, or a list
    of them.
    """
    names = list(known)
    if not names:
        return "There are none."
    closest = get_close_matches(name.lower(), names, n=1)
    if closest:
        return f"Did you mean '{closest[0]}'?"
    choices = ", ".join(names[:_MAX_CHOICES])
    if len(names) > _MAX_CHOICES:
        choices += ", ..."
    return f"Choose from: {choices}."
