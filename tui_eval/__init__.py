"""Choose a language model on your own prompts.

The names of the Python API are imported on first use, so that the command starts quickly.
"""

# Type checkers treat this name as true. Importing it from `typing` would take milliseconds.
TYPE_CHECKING = False

__all__ = [
    "EvalRun",
    "GateResult",
    "IncompleteRunError",
    "InputError",
    "StoreError",
    "TuiEvalError",
    "evaluate_gate",
    "load_run",
    "run_suite",
]

if TYPE_CHECKING:
    from tui_eval.api import (
        EvalRun,
        GateResult,
        IncompleteRunError,
        InputError,
        StoreError,
        TuiEvalError,
        evaluate_gate,
        load_run,
        run_suite,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tui_eval import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})
