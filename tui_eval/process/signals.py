"""Handle termination signals, so that the program can save its state before exiting."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class SignalInterrupt(BaseException):
    """The equivalent of KeyboardInterrupt for any termination signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number


def raise_signal_interrupt(signal_number: int) -> None:
    raise SignalInterrupt(signal_number)


@contextmanager
def handle_signals(
    handler: Callable[[int], None],
    signal_numbers: Sequence[int] = STOP_SIGNALS,
) -> Iterator[None]:
    """Install `handler` for the duration of the block. Ignored signals (nohup) stay ignored."""
    previous_handlers = {}
    # Only the main thread can install signal handlers.
    if threading.current_thread() is threading.main_thread():
        for signal_number in signal_numbers:
            if signal.getsignal(signal_number) is not signal.SIG_IGN:
                previous_handlers[signal_number] = signal.signal(
                    signal_number, lambda received, _: handler(received)
                )
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)
