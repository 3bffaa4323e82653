"""Parse a suite file, resolve its includes, and validate it against the suite schema."""

from dataclasses import dataclass, field
from pathlib import Path

from tui_eval.domain.text import Json
from tui_eval.suite.included_files import IncludedFiles
from tui_eval.suite.includes import resolve_includes
from tui_eval.suite.problems import Problems
from tui_eval.suite.shape import parse_suite_node
from tui_eval.suite.syntax.comments import is_suite_truncated
from tui_eval.suite.syntax.tree import Node, read_tree


@dataclass(frozen=True, kw_only=True)
class SuiteDocument:
    """A parsed suite file, with the errors and warnings found while building a suite from it."""

    path: Path
    # The same content twice: as nodes with line numbers, and as plain values.
    root: Node
    config: Json
    files: IncludedFiles
    problems: Problems
    warnings: list[str] = field(default_factory=list)

    def report_error(self, message: str, *key_path: str | int) -> None:
        self.problems.add(self.root.find_nearest(*key_path), message)

    def is_invalid(self, *key_path: str | int) -> bool:
        """Return whether the value at `key_path` violates the schema, which is already reported."""
        return self.problems.is_invalid(self.root, *key_path)

    def format_location(self, *key_path: str | int) -> str:
        return f"{self.path}:{self.root.find_nearest(*key_path).line}"


def read_document(path: Path, *, tree: Node | None = None) -> SuiteDocument:
    """Read the suite at `path`. If `tree` is given, it is used in place of the file's content.

    Schema violations are left in `problems`, unless they prevent every case from being built.
    """
    problems = Problems(path)
    files = IncludedFiles(path.parent)
    tree = tree or read_tree(
        path, truncation_rule=is_suite_truncated, guessed_codecs=files.guessed_codecs
    )
    root = resolve_includes(tree, files=files, problems=problems)
    # Stop here, because an unresolved include would cause spurious errors.
    problems.raise_if_any()
    config = parse_suite_node(root, problems)
    if isinstance(root.value, list):
        # The file is a bare list of cases.
        config = {"cases": config}
        root = Node({"cases": root}, line=root.line)
    has_cases = config is not None and config.get("cases")
    if not has_cases or problems.is_invalid(root, "defaults"):
        problems.raise_if_any()
    return SuiteDocument(path=path, root=root, config=config, files=files, problems=problems)
