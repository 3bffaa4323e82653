"""Compute cosine similarities. Each distinct text is embedded once, in batches."""

import asyncio
import hashlib
from array import array
from collections.abc import Sequence
from contextlib import suppress
from operator import mul
from tempfile import SpooledTemporaryFile

from tui_eval.checks.kinds.similar import Cosines
from tui_eval.domain.errors import TuiEvalError
from tui_eval.domain.text import fix_surrogates
from tui_eval.providers.embeddings import Embedding, EmbeddingsEndpoint

# The smallest limit of the common servers.
_MAX_BATCH_TEXTS = 32
_MAX_BATCH_CHARACTERS = 200_000
_BATCH_DELAY_SECONDS = 2
# Beyond this, vectors are kept in a temporary file.
_MAX_BYTES_IN_MEMORY = 4_000_000


class _VectorCache:
    """Embeddings by text hash."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(max_size=_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._size = 0
        # A vector's offset and length in the file, or an error message.
        self._locations: dict[bytes, tuple[int, int] | str] = {}

    def __contains__(self, text: str) -> bool:
        return _hash_text(text) in self._locations

    def add(self, text: str, embedding: Embedding) -> None:
        if isinstance(embedding, str):
            self._locations[_hash_text(text)] = embedding
            return
        self._file.seek(self._size)
        length = self._file.write(embedding.tobytes())
        self._locations[_hash_text(text)] = (self._size, length)
        self._size += length

    def get_embedding(self, text: str) -> Embedding:
        location = self._locations[_hash_text(text)]
        if isinstance(location, str):
            return location
        offset, length = location
        self._file.seek(offset)
        return array("f", self._file.read(length))

    def close(self) -> None:
        self._file.close()


def _hash_text(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _normalize_text(text: str) -> str:
    return fix_surrogates(text.strip())


class Embedder:
    def __init__(self, endpoint: EmbeddingsEndpoint) -> None:
        self._endpoint = endpoint
        self._vectors = _VectorCache()
        # Pending texts, oldest first. Each event is set once its text is embedded.
        self._pending_texts: dict[str, asyncio.Event] = {}
        self._is_batch_due = asyncio.Event()
        self._is_batching = True
        self._sender: asyncio.Task[None] | None = None

    async def compute_cosines(self, answer: str, targets: Sequence[str]) -> Cosines:
        texts = [_normalize_text(text) for text in [*targets, answer]]
        events = [self._request_embedding(text) for text in texts if text not in self._vectors]
        for event in events:
            await event.wait()
        return {target: self._compute_cosine(answer, target) for target in targets}

    def stop_batching(self) -> None:
        """Send pending texts without waiting for a batch to fill."""
        self._is_batching = False
        self.send_now()

    def send_now(self) -> None:
        self._is_batch_due.set()

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self._endpoint.close()
        self._vectors.close()

    def _request_embedding(self, text: str) -> asyncio.Event:
        event = self._pending_texts.setdefault(text, asyncio.Event())
        if len(self._pending_texts) >= _MAX_BATCH_TEXTS:
            self.send_now()
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return event

    async def _send_all(self) -> None:
        while self._pending_texts:
            if self._is_batching and len(self._pending_texts) < _MAX_BATCH_TEXTS:
                self._is_batch_due.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_batch_due.wait(), _BATCH_DELAY_SECONDS)
            await self._send(self._take_next_batch())

    def _take_next_batch(self) -> list[str]:
        batch = []
        characters = 0
        for text in self._pending_texts:
            batch.append(text)
            characters += len(text)
            if len(batch) == _MAX_BATCH_TEXTS or characters > _MAX_BATCH_CHARACTERS:
                break
        # Sorted by length, so that bisection isolates oversized texts in the fewest requests.
        return sorted(batch, key=len)

    async def _send(self, texts: list[str]) -> None:
        try:
            embeddings = await self._endpoint.embed(texts)
            for text, embedding in zip(texts, embeddings, strict=True):
                self._vectors.add(text, embedding)
        except Exception as error:
            # For example, a full disk or an invalid proxy setting. Every waiter must be released.
            is_expected_error = isinstance(error, TuiEvalError | OSError)
            reason = str(error) if is_expected_error else type(error).__name__
            for text in texts:
                self._vectors.add(text, reason)
        for text in texts:
            self._pending_texts.pop(text).set()

    def _compute_cosine(self, answer: str, target: str) -> float | str:
        answer_vector = self._vectors.get_embedding(_normalize_text(answer))
        target_vector = self._vectors.get_embedding(_normalize_text(target))
        if isinstance(answer_vector, str):
            return f"no embedding of the reply: {answer_vector}"
        if isinstance(target_vector, str):
            return f"no embedding of the text to compare with: {target_vector}"
        if len(answer_vector) != len(target_vector):
            return "the server sent embeddings of different sizes"
        cosine: float = sum(map(mul, answer_vector, target_vector))
        return cosine
