"""A byte budget that limits the size of the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class KeptChunks(NamedTuple):
    """The markup chunks that fit the budget, and the number that did not."""

    chunks: Iterable[str]
    omitted_count: int


def count_bytes(chunk: str) -> int:
    return len(chunk.encode())


@dataclass(kw_only=True)
class ByteBudget:
    is_limited: bool
    remaining_bytes: int

    def take_chunks(self, chunks: Iterable[str], *, count: int, max_bytes: int) -> KeptChunks:
        """Consume `chunks` until one exceeds `max_bytes` or the budget. Later ones are never
        rendered.

        If the budget is unlimited, `chunks` stays lazy, so that a run of any size fits in memory.
        """
        if not self.is_limited:
            return KeptChunks(chunks, omitted_count=0)
        min_remaining = max(self.remaining_bytes - max_bytes, 0)
        kept = []
        for chunk in chunks:
            remaining_after = self.remaining_bytes - count_bytes(chunk)
            if remaining_after < min_remaining:
                break
            self.remaining_bytes = remaining_after
            kept.append(chunk)
        return KeptChunks(kept, omitted_count=count - len(kept))
