"""Turn an ambiguity in `init --from` into commands, each of which has been tried."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from tui_eval.domain.errors import InputError
from tui_eval.importers.columns.hints import format_mapping_hint
from tui_eval.importers.columns.inference import AmbiguousMappingError
from tui_eval.importers.suites.draft import InitRequest
from tui_eval.suite.datasets.documents import AmbiguousRowsError

_MAX_COMMAND_COUNT = 6
# Each attempt reads the whole file.
_MAX_ATTEMPT_COUNT = 16

Ambiguity = AmbiguousMappingError | AmbiguousRowsError


def explain_ambiguity(
    error: Ambiguity, request: InitRequest, try_request: Callable[[InitRequest], None]
) -> InputError:
    """Return `error` with the commands that resolve it. `try_request` raises InputError."""
    commands = {}
    failures = []
    attempts = _iter_attempts(error, request, try_request, prefix="To")
    for description, outcome in islice(attempts, _MAX_ATTEMPT_COUNT):
        if isinstance(outcome, InitRequest):
            commands[description] = outcome.format_command()
        elif not isinstance(outcome, Ambiguity):
            failures.append(f"It is not possible to {description.removeprefix('To ')}: {outcome}")
        if len(commands) == _MAX_COMMAND_COUNT:
            break
    row = error.row if isinstance(error, AmbiguousMappingError) else None
    lines = [str(error), format_mapping_hint(row, commands), *([] if commands else failures[:1])]
    return InputError("\n".join(filter(None, lines)))


def _iter_attempts(
    error: Ambiguity,
    request: InitRequest,
    try_request: Callable[[InitRequest], None],
    *,
    prefix: str,
) -> Iterator[tuple[str, InitRequest | InputError]]:
    """Try each option of `error`, and each option of any ambiguity that remains after it."""
    for action, option in _list_options(error, request).items():
        description = f"{prefix} {action}"
        try:
            try_request(option)
        except InputError as next_error:
            yield description, next_error
            if isinstance(next_error, Ambiguity):
                yield from _iter_attempts(
                    next_error, option, try_request, prefix=f"{description} and"
                )
        else:
            yield description, option


def _list_options(error: Ambiguity, request: InitRequest) -> dict[str, InitRequest]:
    if isinstance(error, AmbiguousRowsError):
        return {
            f"read '{expression}'": replace(request, rows_expression=expression)
            for expression in error.expressions
        }
    return {
        action: replace(request, headings={**request.headings, **sources})
        for action, sources in error.options.items()
    }
