"""Search a run's cases and replies by id or text.

SQLite preselects the rows that have the query's words in order, and its regular expression then
filters them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from tui_eval.domain.query import compile_query, decompose_character, tokenize_query
from tui_eval.domain.text import to_json
from tui_eval.storage.database import Store

_MATCH_ALL = re.compile("")
_SPECIAL_IN_BRACKETS = {"]", "^", "-"}
# The calls of the step `s`, as written and with the spacing that a transcript's pane shows.
_TOOL_CALLS_TEXT = """iif(s.tool_calls = '[]', null, (
    select group_concat(name || '(' || arguments || ')' || char(1) || iif(
        json_valid(arguments),
        name || '(' || replace(replace(json(arguments), '":', '": '), ',"', ', "') || ')',
        ''
    ), char(1))
    from (
        select json_extract(value, '$.name') as name,
            json_extract(value, '$.arguments') as arguments
        from json_each(s.tool_calls)
    )
))"""
_SELECT_REPLIES_BY_TEXT = f"""
    select r.case_id, r.model, r.repeat,
        s.output, c.prompt, c.case_id, s.error, {_TOOL_CALLS_TEXT},
        (
            select group_concat(json_extract(value, '$.detail'), char(1))
            from json_each(r.verdicts)
        ),
        (
            select group_concat(n.note, char(1)) from reply_notes n
            where n.reply_hash = r.reply_hash and n.grader = coalesce(:grader, n.grader)
        )
    from cases c
    cross join stored_replies r using (run_id, case_id)
    cross join steps s on s.transcript_id = r.transcript_id and s.kind != 'repair'
    where c.run_id = :run and (
        s.output glob :pattern
        or s.error glob :pattern
        or {_TOOL_CALLS_TEXT} glob :pattern
        -- The rest is the same for every step of a reply.
        or s.position = r.answer_position and (
            c.prompt glob :pattern
            or c.case_id glob :pattern
            or exists (
                select 1 from json_each(r.verdicts)
                where json_extract(value, '$.detail') glob :pattern
            )
            or exists (
                select 1 from reply_notes n
                where n.reply_hash = r.reply_hash and n.note glob :pattern
                    and n.grader = coalesce(:grader, n.grader)
            )
        )
    )"""
_SELECT_CASES_BY_TEXT = """
    select position, case_id, prompt, json_extract(definition, '$.reference') from cases
    where run_id = :run and (
        case_id glob :pattern
        or prompt glob :pattern
        or json_extract(definition, '$.reference') glob :pattern
    )
    order by position"""
_SELECT_CASE_POSITIONS = """
    select position from json_each(:ids) as requested cross join run_cases
    where run_id = :run and case_id = requested.value"""


def find_cases_with_text(
    store: Store,
    run_id: int,
    text: str,
    *,
    limit: int | None = None,
) -> list[int]:
    """Return the positions of the cases whose id, prompt or reference contains `text`."""
    values = {
        "run": run_id,
        "pattern": _build_glob(text),
    }
    rows = store.iter_rows(_SELECT_CASES_BY_TEXT, values)
    found = _iter_matches(text, rows, key_columns=1)
    return [position for (position,) in islice(found, limit)]


def find_cases_or_replies_with_text(
    store: Store, run_id: int, text: str, *, notes_by: str
) -> list[int]:
    """Like `find_cases_with_text`, but also search replies, verdicts and the notes by
    `notes_by`.
    """
    positions = set(find_cases_with_text(store, run_id, text))
    found = find_replies_with_text(store, run_id, notes_by, text)
    case_ids = {case_id for case_id, _, _ in found}
    values = {
        "run": run_id,
        "ids": to_json(list(case_ids)),
    }
    for (position,) in store.iter_rows(_SELECT_CASE_POSITIONS, values):
        positions.add(position)
    return sorted(positions)


def find_replies_with_text(
    store: Store,
    run_id: int,
    notes_by: str | None,
    text: str,
) -> set[tuple[str, str, int]]:
    """Search a run's case ids, prompts, steps, errors, verdicts and notes, ignoring case.

    Return the case, model and repeat of each reply found. With `notes_by`, other graders' notes
    are not searched.
    """
    values = {
        "run": run_id,
        "pattern": _build_glob(text),
        "grader": notes_by,
    }
    rows = store.iter_rows(_SELECT_REPLIES_BY_TEXT, values)
    return set(_iter_matches(text, rows, key_columns=3))


def _iter_matches(text: str, rows: Iterable[Any], *, key_columns: int) -> Iterator[Any]:
    """Yield the first `key_columns` values of each row in which a later value matches `text`."""
    pattern = compile_query(text) or _MATCH_ALL
    for row in rows:
        texts = filter(None, row[key_columns:])
        if any(map(pattern.search, texts)):
            yield row[:key_columns]


def _build_glob(text: str) -> str:
    """Build a case-insensitive GLOB pattern, since LIKE ignores case only in ASCII."""
    words = []
    for token in tokenize_query(text):
        if not token.isspace():
            words.append("".join(map(_build_case_insensitive_glob, token)))
    pattern = "*".join(words)
    return f"*{pattern}*"


def _build_case_insensitive_glob(character: str) -> str:
    """Build the GLOB pattern for one character. The brackets also make a wildcard literal."""
    if decompose_character(character) != character:
        return "*"
    both_cases = character.lower() + character.upper()
    if len(both_cases) != 2 or character in _SPECIAL_IN_BRACKETS:
        return character
    return f"[{both_cases}]"
