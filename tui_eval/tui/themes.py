"""Select the initial Textual theme, and a theme's dark or light counterpart."""

from collections.abc import Mapping
from difflib import get_close_matches

from textual.theme import Theme

DARK = "textual-dark"
LIGHT = "textual-light"
# The last field of COLORFGBG is the terminal's background colour.
_LIGHT_BACKGROUNDS = (";7", ";15")


def get_initial_theme(environment: Mapping[str, str]) -> str:
    """Return the theme name that `environment` selects. It is not validated."""
    is_light_background = environment.get("COLORFGBG", "").endswith(_LIGHT_BACKGROUNDS)
    aliases = {
        "": LIGHT if is_light_background else DARK,
        "dark": DARK,
        "light": LIGHT,
        "terminal": "ansi-light" if is_light_background else "ansi-dark",
    }
    requested = environment.get("TUI_EVAL_THEME", "").strip().lower()
    return aliases.get(requested, requested)


def format_hint(unknown_name: str, available: Mapping[str, Theme]) -> str:
    """Suggest a replacement for `unknown_name`. The full list would not fit the status bar."""
    names = ["dark", "light", "terminal", *available]
    if closest := get_close_matches(unknown_name, names, n=1):
        return f"Did you mean '{closest[0]}'?"
    return 'Use dark, light or terminal. For the others, press Ctrl+P and type "theme".'


def get_opposite_theme(theme: Theme, available: Mapping[str, Theme]) -> str:
    """Return a theme of the opposite brightness, preferring one with the same name prefix."""
    family, _, _ = theme.name.partition("-")
    for name, other in available.items():
        if name.startswith(family) and other.dark != theme.dark:
            return name
    return LIGHT if theme.dark else DARK
