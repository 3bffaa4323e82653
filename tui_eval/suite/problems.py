"""Collect a suite's validation errors with their line numbers."""

from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.suite.syntax.tree import Node

_MAX_REPORTED_ERRORS = 50


class InvalidFieldError(InputError):
    """An error at the key path `path`, which the caller maps to a line."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Problems:
    """Collects the errors in a file, so that a single pass reports all of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        # The sort key of each message: errors in the suite file first, then by line.
        self._order_by_message: dict[str, tuple[str, int]] = {}
        self._invalid_node_ids: set[int] = set()

    def add(self, node: Node, message: str) -> None:
        self.count += 1
        file = node.file or self.path
        other_file = "" if file == self.path else str(file)
        # An error in an inline row already starts with its location.
        if not message.startswith(f"{file}:"):
            message = f"{file}:{node.line}: {message}"
        self._order_by_message[message] = (other_file, node.line)

    def mark_invalid(self, node: Node) -> None:
        """Record that `node` or one of its descendants violates the suite format."""
        self._invalid_node_ids.add(id(node))

    def is_invalid(self, root: Node, *path: str | int) -> bool:
        if not self._invalid_node_ids:
            return False
        node = root.find_node(*path)
        return node is not None and id(node) in self._invalid_node_ids

    def raise_if_any(self) -> None:
        """Raise one InputError that lists all errors in line order, if there are any."""
        order = self._order_by_message
        if not order:
            return
        messages = sorted(order, key=order.__getitem__)
        reported = messages[:_MAX_REPORTED_ERRORS]
        omitted_count = len(messages) - len(reported)
        if omitted_count:
            reported.append(f"... and {omitted_count:,} more.")
        raise InputError("\n".join(reported))


class FailFastProblems(Problems):
    """Raises on the first error, for a value that has no line numbers."""

    def __init__(self) -> None:
        super().__init__(Path())

    def add(self, node: Node, message: str) -> None:
        raise InputError(message)


def format_duplicate_id_message(case_id: str, *, first_line: int) -> str:
    return f"the id '{case_id}' is already used on line {first_line}. Rename one."
