"""The prices of a call's tokens."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Rates:
    """USD per million tokens. None means unknown."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_cache_write: float
    audio_input: float | None
    audio_output: float | None

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output or self.cache_read)
