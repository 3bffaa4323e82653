"""Let a lower layer report the progress of a long job, if the application displays progress."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeVar

T = TypeVar("T")


class ProgressDisplay(Protocol):
    def count_items(self, items: Iterable[T], *, unit: str) -> Iterator[T]: ...


# It takes the job's label.
DisplayFactory = Callable[[str], AbstractContextManager[ProgressDisplay]]

_display_factory = ContextVar[DisplayFactory | None]("display_factory", default=None)


@contextmanager
def use_progress_display(factory: DisplayFactory) -> Iterator[None]:
    token = _display_factory.set(factory)
    try:
        yield
    finally:
        _display_factory.reset(token)


@contextmanager
def report_progress(label: str, *, unit: str) -> Iterator[Callable[[Iterable[T]], Iterator[T]]]:
    """Display `label` meanwhile, and yield a function that counts the items iterated through it."""
    factory = _display_factory.get()
    if factory is None:
        yield iter
        return
    with factory(label) as display:
        yield partial(display.count_items, unit=unit)
