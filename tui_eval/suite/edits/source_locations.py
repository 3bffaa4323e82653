"""File locations at which to open an editor, for a case or for an error message."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tui_eval.formats.rows import is_workbook
from tui_eval.suite.syntax.tree import Node

_FILE_AND_LINE = re.compile(r"(.+?):(\d+): ")


@dataclass(frozen=True, kw_only=True)
class FileLocation:
    # A label for the location, such as "the case".
    subject: str
    path: Path
    line: int = 1


class CaseOrigin(NamedTuple):
    # The case's entry: in the suite, an included file or the edits file.
    entry: Node
    # The file that contains the row, which may be the suite file, and the row's line.
    dataset: Path | None = None
    row_line: int = 1


def list_case_locations(
    origin: CaseOrigin | None, *, root: Node, suite_path: Path
) -> list[FileLocation]:
    """Return one location in each text file that defines a case of the suite tree `root`."""
    suite_location = FileLocation(subject="the suite", path=suite_path)
    if origin is None:
        return [suite_location]
    entry_path = origin.entry.file or suite_path
    locations = [FileLocation(subject="the case", path=entry_path, line=origin.entry.line)]
    if origin.dataset:
        row = FileLocation(subject="its row", path=origin.dataset, line=origin.row_line)
        # For an inline row, prefer the row's line to the first line of its case entry.
        position = 0 if origin.dataset == entry_path else 1
        locations.insert(position, row)
    for key, path in _iter_included_files(origin.entry, root=root):
        locations.append(FileLocation(subject=key, path=path))
    locations.append(suite_location)
    return _deduplicate_by_file(locations)


def _iter_included_files(entry: Node, *, root: Node) -> Iterator[tuple[str, Path]]:
    """Yield (key, path) for each file:// in `entry`, its defaults, the variants and the models."""
    nodes: dict[str, Node] = {}
    for mapping in (root.find_node("defaults"), entry):
        if mapping and isinstance(mapping.value, dict):
            nodes |= mapping.value
    nodes.pop("dataset", None)
    for key in ("variants", "models"):
        if node := root.find_node(key):
            nodes[key] = node
    for key, node in nodes.items():
        yield from _iter_files_under(node, key=key)


def _iter_files_under(node: Node, *, key: str) -> Iterator[tuple[str, Path]]:
    if node.included_from:
        yield key, node.included_from
    if isinstance(node.value, list):
        for item in node.value:
            yield from _iter_files_under(item, key=key)
    elif isinstance(node.value, dict):
        for name, value in node.value.items():
            yield from _iter_files_under(value, key=f"{key}.{name}")


def list_error_locations(message: str) -> list[FileLocation]:
    """Parse the "file:line: " prefixes of `message`: the error's location, then any row's."""
    locations: list[FileLocation] = []
    position = 0
    while match := _FILE_AND_LINE.match(message, position):
        if not os.path.isabs(match[1]) or not os.path.isfile(match[1]):  # noqa: PTH113, PTH117
            break
        subject = "its row" if locations else "the error"
        locations.append(FileLocation(subject=subject, path=Path(match[1]), line=int(match[2])))
        position = match.end()
    return _deduplicate_by_file(locations)


def _deduplicate_by_file(locations: list[FileLocation]) -> list[FileLocation]:
    by_file: dict[Path, FileLocation] = {}
    for location in locations:
        if not is_workbook(location.path):
            by_file.setdefault(location.path.resolve(), location)
    return list(by_file.values())
