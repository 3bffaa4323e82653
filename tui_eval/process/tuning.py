"""Process-wide performance settings, which the commands make and the Python API never does."""

import gc
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# The highest soft limit that every version of macOS accepts. Its default is 256.
_OPEN_FILE_LIMIT = 10_240
_COMMAND_GC_THRESHOLD = 100_000
_DEFAULT_GC_THRESHOLD, _, _ = gc.get_threshold()


def increase_open_file_limit() -> None:
    """Each concurrent call holds a socket, which counts against RLIMIT_NOFILE."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _OPEN_FILE_LIMIT
    if hard_limit != resource.RLIM_INFINITY:
        limit = min(limit, hard_limit)
    if 0 <= soft_limit < limit:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))


def register_sqlite_adapters() -> None:
    """Register identity adapters. Without them, sqlite3 does a slow search for each such value."""
    import sqlite3

    # A built-in method is faster to call than a lambda, and a reply has many nulls.
    sqlite3.register_adapter(type(None), {None: None}.get)
    sqlite3.register_adapter(bool, int)


def pause_garbage_collection() -> None:
    """Disable the collector for startup and large loads, which allocate much and free little."""
    gc.disable()


def resume_garbage_collection() -> None:
    """Enable the collector, freezing existing objects as long-lived so that it skips them."""
    gc.freeze()
    gc.enable()


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    pause_garbage_collection()
    try:
        yield
    finally:
        resume_garbage_collection()


def collect_frozen_garbage() -> None:
    """Unfreeze and collect.

    Call this after releasing a frozen object, which is otherwise never freed.
    """
    gc.unfreeze()
    gc.collect()


def raise_collection_threshold() -> None:
    """Collect less often, since a command imports many modules and holds a whole run in memory."""
    gc.set_threshold(_COMMAND_GC_THRESHOLD)


def tune_key_latency() -> None:
    """Reduce key-to-paint latency. Call this before importing Textual, which reads TEXTUAL_FPS."""
    # At the default of 60 fps, a key press can wait 16 ms for a frame.
    os.environ.setdefault("TEXTUAL_FPS", "500")
    # Each SQLite call of a key press releases the GIL, and waits this long for a loading thread.
    sys.setswitchinterval(0.0002)
    # Frequent, small collections, so that none delays a key press.
    gc.set_threshold(_DEFAULT_GC_THRESHOLD)
