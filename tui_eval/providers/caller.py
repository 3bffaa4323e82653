"""The interface through which the runner calls a model: an endpoint, a command or the demo."""

from collections.abc import Callable
from typing import Protocol

from tui_eval.domain.completion import Completion
from tui_eval.providers.request import Request

# A model is stopped after this many consecutive failed calls.
OUTAGE_FAILURE_THRESHOLD = 20

# Returns the part of a reply that has been received so far.
Preview = Callable[[], Completion]
# Receives a new preview at the start of each attempt.
PreviewListener = Callable[[Preview], None]


class Caller(Protocol):
    # Set when the model is stopped. Its `error` has the reason and a hint.
    fatal_failure: Completion | None

    async def complete(
        self, request: Request, *, repeat: int = 1, on_preview: PreviewListener | None = None
    ) -> Completion:
        """Send `request`. A failure is returned in the completion's `error`, and not raised."""

    def describe_wait_state(self) -> str:
        """Describe the next call's delay and its reason, or return "" if there is none."""

    async def close(self) -> None:
        """Close any connections."""
