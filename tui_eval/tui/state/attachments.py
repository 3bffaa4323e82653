"""Decode attached images on a worker thread, and open attachments in the system's viewer."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tui_eval.domain.errors import ActionRejectedError, InputError
from tui_eval.domain.message import AttachmentPart
from tui_eval.formats.atomic_write import create_scratch_directory
from tui_eval.formats.attachments import decode_data_url, decode_thumbnail, detect_media_type

if TYPE_CHECKING:
    from PIL.Image import Image

_Result = TypeVar("_Result")

# More pixels than most terminals have columns.
_THUMBNAIL_SIDE = 400
_CACHE_SIZE = 16
_PRELOAD_COUNT = 3


class ImageDecoder:
    def __init__(self, on_decoded: Callable[[], object]) -> None:
        """`on_decoded` is called on the worker thread."""
        self._on_decoded = on_decoded
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._futures_by_url = OrderedDict[str, "Future[Image]"]()

    def submit(self, compute: Callable[[], _Result]) -> Future[_Result]:
        """Run `compute` on the worker thread, after the decoding that is already requested."""
        future = self._executor.submit(compute)
        future.add_done_callback(lambda _: self._on_decoded())
        return future

    def request_images(self, urls: Sequence[str]) -> list["Future[Image]"]:
        """Start to decode `urls`, and cancel earlier requests that have not started."""
        futures = self._futures_by_url
        for url in list(futures):
            if url not in urls and futures[url].cancel():
                del futures[url]
        for url in urls:
            if url not in futures:
                futures[url] = self.submit(partial(_decode_url, url))
            futures.move_to_end(url)
        while len(futures) > _CACHE_SIZE:
            futures.popitem(last=False)
        return [futures[url] for url in urls]


def preload_attachments(attachments: Sequence[AttachmentPart]) -> None:
    """Fill the caches of their labels and thumbnails. Computing those holds the GIL."""
    for attachment in attachments[:_PRELOAD_COUNT]:
        if attachment.label and attachment.media_type.startswith("image/"):
            # The panel reports the error when it decodes the image again.
            with suppress(InputError):
                _decode_url(attachment.url)


@lru_cache(maxsize=_PRELOAD_COUNT)
def _decode_url(url: str) -> "Image":
    return decode_thumbnail(decode_data_url(url), max_side=_THUMBNAIL_SIDE)


def open_in_viewer(url: str) -> Path:
    """Write the image or PDF in the data: `url` to a private file, open it, and return its path."""
    try:
        data = decode_data_url(url)
        # The suffix selects the program, so it never comes from a name or a declared type.
        _, _, suffix = detect_media_type(data).partition("/")
    except InputError as error:
        raise ActionRejectedError(f"This attachment {error}") from None
    program = "open" if sys.platform == "darwin" else "xdg-open"
    try:
        descriptor, name = tempfile.mkstemp(f".{suffix}", dir=_create_viewer_directory())
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
    except OSError as error:
        raise ActionRejectedError(f"The attachment cannot be saved: {error.strerror}.") from None
    try:
        process = subprocess.Popen(
            [program, name],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        raise ActionRejectedError(f"'{program}' cannot be started. The file is {name}") from None
    threading.Thread(target=process.wait, daemon=True).start()
    return Path(name)


@cache
def _create_viewer_directory() -> Path:
    """Create a directory that lasts until exit, since a viewer may read its file at any time."""
    exit_stack = ExitStack()
    atexit.register(exit_stack.close)
    return exit_stack.enter_context(create_scratch_directory())
