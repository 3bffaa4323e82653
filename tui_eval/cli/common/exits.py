"""Exit codes. A failed check is a result, and does not affect the exit code."""

from tui_eval.process.signals import SignalInterrupt

SUCCESS = 0
REGRESSION = 1
INPUT_ERROR = 2
INCOMPLETE = 3
INTERNAL_ERROR = 70
INTERRUPTED = 130


def get_interrupt_code(interrupt: KeyboardInterrupt | SignalInterrupt) -> int:
    return interrupt.exit_code if isinstance(interrupt, SignalInterrupt) else INTERRUPTED
