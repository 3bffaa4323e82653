"""The input of `tui-eval ask`: a prompt that is not a case of any suite."""

from collections.abc import Sequence
from dataclasses import dataclass

from tui_eval.domain.text import Json


@dataclass(frozen=True, kw_only=True)
class AskInput:
    text: str
    # Case fields in suite syntax: `prompt`, or `messages` and optionally `tools`.
    fields: Json
    # The final assistant message of a logged conversation. It is displayed, and never sent.
    logged_reply: str = ""
    unused_keys: Sequence[str] = ()
