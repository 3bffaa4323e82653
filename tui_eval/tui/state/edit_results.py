"""The results of an editing step, which the app displays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tui_eval.runner.edits import Revision
    from tui_eval.services.edited_run import RevisedRun


@dataclass(frozen=True, kw_only=True)
class EditTarget:
    """A file and line to open in the external editor."""

    subject: str
    # The absolute path, and the path relative to the suite's directory.
    path: str
    name: str
    line: int


@dataclass(frozen=True, kw_only=True)
class EditIntent:
    """The user's action, and the case to select once it is applied."""

    # The start of the status message, such as "dropped c1".
    summary: str = ""
    # The case to select, or "" to keep the selection.
    case_id: str = ""
    is_undo: bool = False


@dataclass(frozen=True, kw_only=True)
class FoundTargets:
    targets: list[EditTarget]
    # The name of the case's dataset, if that is a workbook.
    workbook: str = ""


@dataclass(frozen=True, kw_only=True)
class SuiteErrorResult:
    message: str
    targets: list[EditTarget]


@dataclass(frozen=True, kw_only=True)
class NeedsConsent:
    title: str
    text: str
    revision: "Revision"
    intent: EditIntent


@dataclass(frozen=True, kw_only=True)
class NothingChanged:
    intent: EditIntent


@dataclass(frozen=True, kw_only=True)
class EditApplied:
    revised: "RevisedRun"
    intent: EditIntent
    warnings: list[str]


EditResult = FoundTargets | SuiteErrorResult | NeedsConsent | NothingChanged | EditApplied
