"""Key bindings, which the router, the help, the footer and the command palette all use."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from time import monotonic

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.tui.rendering.pages import Scrollable

# A key pressed within this time of a screen change was meant for the previous screen.
DEBOUNCE_SECONDS = 0.3

_KEY_LABELS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "Esc",
    "pageup": "PgUp",
    "pagedown": "PgDn",
}


@dataclass(frozen=True)
class KeyBinding:
    # Characters, or Textual's key names. A binding without keys is only in the palette.
    keys: Sequence[str]
    # The name in the help and the palette.
    title: str
    # Raises `ActionRejectedError` with the reason if it has no effect.
    action: Callable[[], object]
    _: KW_ONLY
    # The label in the footer. If it is empty, the footer omits the binding.
    footer: str = ""
    # The keys to show in the footer, if the binding stands for a pair.
    footer_keys: str = ""
    # The name on the help's first page, where `title` is too long. With `footer_keys`, it
    # describes the pair.
    summary: str = ""
    # The help's first page omits such a binding.
    is_secondary: bool = False
    # The palette never selects such an action by default.
    saves_grade: bool = False
    # The keys after this one are text. If `action` raises, the router ignores them until Escape.
    opens_editor: bool = False

    @property
    def keys_label(self) -> str:
        return " ".join(get_key_label(key) for key in self.keys)


def get_key_label(key: str) -> str:
    if len(key) == 1:
        return key
    return "+".join(_KEY_LABELS.get(part, part.capitalize()) for part in key.split("+"))


def build_fallback_bindings() -> list[KeyBinding]:
    """Return bindings for a view that lacks a key which opens the editor in another view.

    Without them, the text that the user types after such a key would run as commands.
    """

    def reject_key(key: str) -> None:
        raise ActionRejectedError(f"{key} does nothing here.")

    return [
        KeyBinding([key], "", partial(reject_key, key), opens_editor=True) for key in "nN/fALXBe"
    ]


def build_grade_bindings(
    save: Callable[[int], None], *, scale: Sequence[str], verb: str = "grade"
) -> list[KeyBinding]:
    return [
        KeyBinding(
            [str(grade)],
            f"{verb} {grade}, {label}: save, and move on",
            partial(save, grade),
            footer=label,
            summary=f"{verb} {grade}: {label}",
            saves_grade=True,
        )
        for grade, label in enumerate(scale)
    ]


def build_reveal_binding(toggle: Callable[[], None]) -> KeyBinding:
    return KeyBinding(
        ["r"],
        "reveal: include the cases that you have not finished grading",
        toggle,
        summary="include unfinished cases",
    )


def build_vertical_bindings(
    move: Callable[[int], None], item_name: str, *, footer: str = ""
) -> list[KeyBinding]:
    return [
        KeyBinding(
            ["down", "j"],
            f"next {item_name}",
            partial(move, 1),
            footer=footer,
            footer_keys="↑↓",
            summary=f"previous/next {item_name}",
        ),
        KeyBinding(["up", "k"], f"previous {item_name}", partial(move, -1), is_secondary=True),
    ]


def build_step_bindings(
    move: Callable[[int], None], keys: str, item_name: str, *, footer: str = "", summary: str = ""
) -> list[KeyBinding]:
    """`keys` has two characters: the key for `move(-1)`, then the key for `move(1)`."""
    previous_key, next_key = keys[0], keys[1]
    return [
        KeyBinding(
            [next_key],
            f"next {item_name}",
            partial(move, 1),
            footer=footer,
            footer_keys=f"{previous_key} {next_key}",
            summary=summary or f"previous/next {item_name}",
        ),
        KeyBinding([previous_key], f"previous {item_name}", partial(move, -1), is_secondary=True),
    ]


def build_paging_bindings(get_page: Callable[[], Scrollable], item_name: str) -> list[KeyBinding]:
    def scroll_pages(pages: int) -> None:
        # Consecutive pages overlap by one row.
        rows = max(1, get_page().height - 1)
        get_page().scroll(pages * rows)

    return [
        KeyBinding(
            ["pagedown", "space"],
            f"next page of {item_name}",
            partial(scroll_pages, 1),
            footer_keys="Space b",
            summary=f"scroll {item_name}",
        ),
        KeyBinding(
            ["pageup", "b"],
            f"previous page of {item_name}",
            partial(scroll_pages, -1),
            is_secondary=True,
        ),
        KeyBinding(
            ["home"], f"start of {item_name}", lambda: get_page().scroll_to(0), is_secondary=True
        ),
        KeyBinding(
            ["end"], f"end of {item_name}", lambda: get_page().scroll_to(1), is_secondary=True
        ),
    ]


class KeyDebouncer:
    """Rejects keys for `DEBOUNCE_SECONDS` after the screen changes asynchronously."""

    def __init__(self) -> None:
        self._started_at = float("-inf")

    def restart(self) -> None:
        self._started_at = monotonic()

    def reject_if_recent(self) -> None:
        if monotonic() - self._started_at < DEBOUNCE_SECONDS:
            # Restart the interval, so that the rest of a burst is rejected too.
            self.restart()
            raise ActionRejectedError("Key ignored: it was pressed as the screen changed.")
