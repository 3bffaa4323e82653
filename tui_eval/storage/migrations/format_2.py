"""The schema of format 2, where a reply hash also covers the system prompt and the scale.

Every stored run keeps its grades and notes. If runs with different contexts shared one, each
context gets a copy.
"""

import json
from collections import defaultdict

from sqlite_utils import Database

from tui_eval.domain.case import compute_context_id
from tui_eval.domain.reply import hash_in_context
from tui_eval.domain.suite import RunSource
from tui_eval.domain.text import Json

SCHEMA_SQL = """
alter table runs add column label text not null default '';

alter table runs add column edited_from integer;

alter table cases add column context_id text not null default '';

create index cases_by_input on cases (input_id, run_id, rank);

alter table grades add column run_id integer;

drop trigger keep_latest_grade;

alter table grade_log rename to first_grade_log;

create table grade_log (
    id integer primary key,
    words text not null,
    item text not null,
    grader text not null,
    kind text not null check (kind in ('person', 'model', 'ruling')),
    grade integer check (grade in (0, 1, 2)),
    at real not null,
    reason text,
    run_id integer,
    case_id text,
    repeat integer,
    model text,
    previous integer,
    undoes integer references grade_log,
    batch integer,
    unique (words, item, grader, kind, at)
);

insert into grade_log select *, null from first_grade_log;

drop table first_grade_log;

create index own_grades on grade_log (run_id, grader, kind) where run_id is not null;

create index undone_grades on grade_log (undoes) where undoes is not null;

create index given_rulings on grades (words, item) where kind = 'ruling';

create view rulings as
select words, item, grader, grade, at from grades g
where kind = 'ruling' and grade is not null and not exists (
    select 1 from grades later
    where (later.words, later.item, later.kind) = (g.words, g.item, 'ruling')
        and later.grade is not null and (later.at, later.grader) > (g.at, g.grader)
);

drop view graded_replies;

create view graded_replies as
select r.run_id, r.case_id, c.group_name, r.model, r.repeat, g.item,
       coalesce(ruling.grade, g.grade) as grade, g.grader, g.kind,
       datetime(g.at, 'unixepoch') as graded_at, n.note, c.prompt, r.output,
       g.grade as own_grade, ruling.grader as ruled_by
from replies r
join cases c using (run_id, case_id)
join json_each(c.rubric) item
join grades g on g.words = r.words and g.item = json_extract(item.value, '$.text')
left join notes n on n.words = r.words and n.grader = g.grader
left join rulings ruling on g.kind = 'person' and (ruling.words, ruling.item) = (g.words, g.item)
where g.grade is not null and g.kind != 'ruling';

create table copied_by (
    owner text not null,
    last_note_at real not null
);

create trigger keep_latest_grade after insert on grade_log begin
    insert into grades
    values (new.words, new.item, new.grader, new.kind, new.grade, new.at, new.reason, new.run_id)
    on conflict (words, item, grader, kind) do update
    set grade = excluded.grade, at = excluded.at, reason = excluded.reason, run_id = excluded.run_id
    where excluded.at > grades.at;
end;

create table failed_starts (
    path text primary key,
    suite text,
    failed_at text not null,
    after_run integer not null,
    error text not null
)
"""

_GRADE_COLUMNS = "item, grader, kind, grade, at, reason, run_id"

# The new hashes for one hash of format 1, by run id and case id.
_NewHashes = dict[tuple[int, str], str]


def move_to_contexts(db: Database) -> None:
    stored_runs = db.execute("select id, source, settings from runs").fetchall()
    for run_id, source, settings in stored_runs:
        _set_contexts(db, run_id=run_id, source=source, settings=json.loads(settings))
    changed = _find_changed_hashes(db)
    for old_hash, new_hashes in changed.items():
        _move_grades(db, old_hash=old_hash, new_hashes=new_hashes)
    _move_notes(db, changed)
    _move_replies(db)
    _rebuild_latest_grades(db)


def _set_contexts(db: Database, *, run_id: int, source: str, settings: Json) -> None:
    sql = "select case_id, input_id, definition from cases where run_id = ?"
    stored_cases = db.execute(sql, [run_id]).fetchall()
    # A run that was imported from an export has its default system prompt only in its settings.
    imported_system = ""
    if source == RunSource.IMPORT:
        definitions = (json.loads(text) for _, _, text in stored_cases)
        if not any("default_system" in definition for definition in definitions):
            imported_system = settings["defaults"].get("system") or ""
    for case_id, input_id, text in stored_cases:
        definition = json.loads(text)
        system = _find_shared_system(definition, default=imported_system)
        new_text = text
        if system and imported_system:
            new_text = json.dumps(definition | {"default_system": system})
        context_id = compute_context_id(input_id=input_id, system=system, scale=settings["scale"])
        db.execute(
            "update cases set context_id = ?, definition = ? where run_id = ? and case_id = ?",
            [context_id, new_text, run_id, case_id],
        )


def _find_shared_system(definition: Json, *, default: str) -> str:
    messages = definition.get("messages")
    if messages and messages[0]["role"] == "system":
        return ""
    system: str = definition.get("default_system", default)
    return system


def _find_changed_hashes(db: Database) -> dict[str, _NewHashes]:
    """Find the graded or noted replies whose hash changes in some run, by their old hash."""
    sql = """
        select words, run_id, case_id, input_id, context_id
        from replies join cases using (run_id, case_id)
        where words in (select words from grade_log union select words from notes)"""
    found: dict[str, _NewHashes] = defaultdict(dict)
    for old_hash, run_id, case_id, input_id, context_id in db.execute(sql):
        found[old_hash][run_id, case_id] = hash_in_context(old_hash, input_id, context_id)
    return {
        old_hash: new_hashes
        for old_hash, new_hashes in found.items()
        if set(new_hashes.values()) != {old_hash}
    }


def _move_grades(db: Database, *, old_hash: str, new_hashes: _NewHashes) -> None:
    """Move each event to the context of the case that it was given in, and copy it to the others.

    It can then still be undone in the run where it was given.
    """
    read_log = "select id, run_id, case_id, undoes from grade_log where words = ? order by id"
    move_entry = "update grade_log set words = ?, undoes = ? where id = ?"
    copy_entry = f"""
        insert into grade_log (words, undoes, {_GRADE_COLUMNS})
        select ?, ?, {_GRADE_COLUMNS} from grade_log where id = ?"""
    all_hashes = set(new_hashes.values())
    # By old id and new hash. An undo must refer to the event in its own context, or that event
    # would not count as undone.
    new_ids: dict[tuple[int, str], int | None] = {}
    entries = db.execute(read_log, [old_hash]).fetchall()
    for entry, run_id, case_id, undoes in entries:
        own_hash = new_hashes.get((run_id, case_id), min(all_hashes))
        undone = new_ids.get((undoes, own_hash))
        db.execute(move_entry, [own_hash, undone, entry])
        new_ids[entry, own_hash] = entry
        for other_hash in sorted(all_hashes - {own_hash}):
            undone = new_ids.get((undoes, other_hash))
            copied = db.execute(copy_entry, [other_hash, undone, entry])
            new_ids[entry, other_hash] = copied.lastrowid


def _move_notes(db: Database, changed: dict[str, _NewHashes]) -> None:
    notes = db.execute("select words, grader, note, at from notes").fetchall()
    for old_hash, grader, note, at in notes:
        if old_hash not in changed:
            continue
        db.execute("delete from notes where words = ? and grader = ?", [old_hash, grader])
        for new_hash in set(changed[old_hash].values()):
            db.execute("insert into notes values (?, ?, ?, ?)", [new_hash, grader, note, at])


def _move_replies(db: Database) -> None:
    db.conn.create_function("hash_in_context", 3, hash_in_context, deterministic=True)
    for table, case_column in (("replies", "case_id"), ("queue", "rank")):
        sql = f"""
            update {table} set words = hash_in_context(words, input_id, context_id)
            from cases
            where cases.run_id = {table}.run_id
                and cases.{case_column} = {table}.{case_column}
                and context_id != input_id"""
        db.execute(sql)


def _rebuild_latest_grades(db: Database) -> None:
    db.execute("delete from grades")
    # In timestamp order, so that the latest event wins, as in the trigger `keep_latest_grade`.
    sql = f"""
        insert or replace into grades (words, {_GRADE_COLUMNS})
        select words, {_GRADE_COLUMNS} from grade_log order by at"""
    db.execute(sql)
