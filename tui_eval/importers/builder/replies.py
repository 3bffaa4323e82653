"""Assign a repeat number to each imported reply, and detect rows that duplicate a reply."""

from collections import Counter, defaultdict

from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import Grader

# The repeat number and hash of each reply of one model to one case. A tuple is compact.
_Repeats = tuple[tuple[int, str], ...]


class ReplyIndex:
    """The replies that have been staged so far, without their text."""

    def __init__(self) -> None:
        # Both by model.
        self.case_counts = Counter[str]()
        self.reply_counts = Counter[str]()
        self.max_repeat = 1
        # By model, then by case id.
        self._repeats: dict[str, dict[str, _Repeats]] = defaultdict(dict)
        # By model and grader, then by case id and reply hash.
        self._row_counts: dict[tuple[str, Grader], dict[tuple[str, str], int]] = defaultdict(dict)

    def has_reply(self, *, case_id: str, model: str, repeat: int) -> bool:
        return repeat in dict(self._repeats[model].get(case_id, ()))

    def list_models(self, case_id: str) -> list[str]:
        """Return the models that have a reply to `case_id`."""
        return [model for model, by_case in self._repeats.items() if case_id in by_case]

    def add_reply(
        self,
        reply_hash: str,
        *,
        case_id: str,
        model: str,
        repeat: int | None,
        grader: Grader,
    ) -> int | None:
        """Record a row's reply and return its repeat number, or None if it is already recorded.

        If `repeat` is None, an identical output is a further repeat, unless `grader` has fewer
        rows with that output than there are such replies.
        """
        by_case = self._repeats[model]
        earlier = by_case.get(case_id, ())
        hashes_by_repeat = dict(earlier)
        if repeat is None:
            row_counts = self._row_counts[model, grader]
            row_count = row_counts.get((case_id, reply_hash), 0) + 1
            row_counts[case_id, reply_hash] = row_count
            if earlier and row_count <= list(hashes_by_repeat.values()).count(reply_hash):
                return None
            repeat = max(hashes_by_repeat) + 1 if earlier else 1
        elif repeat in hashes_by_repeat:
            if hashes_by_repeat[repeat] == reply_hash:
                return None
            raise InputError(
                f"case '{case_id}' already has another output from {model} as repeat {repeat}."
            )

        by_case[case_id] = (*earlier, (repeat, reply_hash))
        self.reply_counts[model] += 1
        if not earlier:
            self.case_counts[model] += 1
        if repeat > self.max_repeat:
            self.max_repeat = repeat
        return repeat

    def release_memory(self) -> None:
        """Discard everything but the counts."""
        self._repeats.clear()
        self._row_counts.clear()
