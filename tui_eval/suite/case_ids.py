"""Generate case ids from the case's input, so that editing other cases never changes them."""

import re
from collections import Counter

from tui_eval.domain.text import Json, compute_hash

_INPUT_KEYS = ("prompt", "messages", "system", "tools")
_WORD = re.compile(r"\w+")
_MAX_SLUG_WORDS = 4
_MAX_SLUG_LENGTH = 24
_MAX_SEARCH_LENGTH = 200
_HASH_LENGTH = 6


class IdGenerator:
    def __init__(self) -> None:
        self._id_counts = Counter[str]()

    def generate_id(self, fields: Json) -> str:
        """Return an id such as what-is-the-capital-3fa9c1. A duplicate input gets the suffix -2."""
        input_values = [fields.get(key) for key in _INPUT_KEYS]
        if "prompt" not in fields and "messages" not in fields:
            input_values.append(fields.get("default_messages"))
        if "turns" in fields or "simulated_user" in fields:
            input_values += [
                fields.get("turns"),
                fields.get("simulated_user", {}).get("instructions"),
            ]
        if fields.get("attachments"):
            input_values.append(fields["attachments"])
        words = _WORD.findall(_get_last_text(fields)[:_MAX_SEARCH_LENGTH].lower())
        slug = "-".join(words[:_MAX_SLUG_WORDS])[:_MAX_SLUG_LENGTH].rstrip("-")
        base_id = f"{slug or 'case'}-{compute_hash(*input_values)[:_HASH_LENGTH]}"
        self._id_counts[base_id] += 1
        count = self._id_counts[base_id]
        return base_id if count == 1 else f"{base_id}-{count}"


def _get_last_text(fields: Json) -> str:
    if "prompt" in fields:
        return str(fields["prompt"])
    for message in reversed(fields.get("messages") or fields.get("default_messages") or []):
        if message["role"] == "user" and isinstance(message.get("content"), str):
            return str(message["content"])
    return str(fields.get("turns", ""))
