"""The defaults and limits of a run's options, which the commands and the Python API share.

The commands import this module at startup, so its own imports are deferred.
"""

from typing import TYPE_CHECKING, Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates

if TYPE_CHECKING:
    from tui_eval.domain.suite import RunOptions

DEFAULT_DB = "tui-eval.db"
DB_VARIABLE = "TUI_EVAL_DB"
API_NAMES = ("chat", "responses", "messages")
MAX_CONCURRENCY = 512
MAX_REPEATS = 1000


def build_options(**fields: Any) -> "RunOptions":
    """Build `RunOptions` from `fields` and the LLM_* variables. A field that is None is omitted."""
    from tui_eval.domain.suite import RunOptions
    from tui_eval.process.environment import GENERIC_URL, load_variables
    from tui_eval.providers.presets import PRESETS

    fields = {name: _to_storable(value) for name, value in fields.items() if value is not None}
    if not all(map(str.strip, fields.get("models", ()))):
        raise InputError("--model got an empty name.")
    environment = load_variables()
    url = environment.get(GENERIC_URL, "").strip()
    providers = {name.partition("/")[0] for name in fields.get("models", ())}
    # The URL in .env may be another program's, so it does not make a preset ambiguous.
    if not url and not fields.get("base_url") and providers.isdisjoint(PRESETS):
        url = environment.get_default_url()
    return RunOptions(
        **fields,
        env_model=environment.get("LLM_MODEL", "").strip(),
        env_base_url=url,
    )


def _to_storable(value: Any) -> Any:
    """Replace the lone surrogates that an argument has if it was not valid UTF-8."""
    if isinstance(value, tuple):
        return [fix_surrogates(text) for text in value]
    if isinstance(value, str):
        return fix_surrogates(value)
    return value
