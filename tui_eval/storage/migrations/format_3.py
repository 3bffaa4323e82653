"""The schema of format 3, in which runs refer to immutable rows that they can share.

`runs`, `models`, `baselines`, `copied_by` and `failed_starts` are defined in formats 1 and 2. The
other tables of those formats become views, for the queries in docs/database.md.
"""

_FIND_CASE_VERSION_SQL = """(
            select id from case_versions
            where (input_id, case_id, group_name, context_id, checks_id, rubric, prompt, definition)
                = (new.input_id, new.case_id, new.group_name, new.context_id, new.checks_id,
                   new.rubric, new.prompt, new.definition)
        )"""

_STEP_COLUMNS_SQL = """\
    position integer not null,
    kind text not null,
    passed integer,
    latency_s real,
    ttft_s real,
    input_tokens integer,
    output_tokens integer,
    cached_tokens integer,
    cost_usd real,
    retries integer not null,
    retry_s real,
    finish_reason text,
    refused integer not null,
    error text,
    error_cause text,
    tool_calls text not null,
    output text not null,
    reasoning text not null,
    -- A JSON object of what is never queried, such as call ids and the provider's raw items.
    details text,"""

TABLES_SQL = f"""
alter table runs add column exported_at text;

alter table runs add column pending_edit text;

create table replaced_runs (
    id integer primary key,
    replaced_by integer not null
);

create table texts (
    hash text primary key,
    text text not null
);

create table run_texts (
    run_id integer not null references runs,
    hash text not null references texts,
    primary key (run_id, hash)
) without rowid;

create index run_texts_by_hash on run_texts (hash);

create table case_versions (
    id integer primary key,
    case_id text not null,
    group_name text not null,
    input_id text not null,
    context_id text not null,
    checks_id text not null,
    rubric text not null,
    prompt text not null,
    definition text not null
);

create index case_versions_by_input on case_versions (input_id, case_id);

create index case_versions_with_metadata on case_versions (id)
where instr(definition, '"metadata": ');

create table run_cases (
    run_id integer not null references runs,
    case_id text not null,
    position integer not null,
    rank integer not null,
    pane_order text not null,
    version_id integer not null references case_versions,
    primary key (run_id, case_id)
) without rowid;

create index run_cases_by_position on run_cases (run_id, position, version_id);

create index run_cases_by_rank on run_cases (run_id, rank);

create index run_cases_by_version on run_cases (version_id);

create view stored_cases as
select c.run_id, c.case_id, position, rank, pane_order, version_id,
       group_name, input_id, context_id, checks_id, rubric, prompt, definition
from run_cases c join case_versions v on v.id = c.version_id;

create trigger insert_stored_case instead of insert on stored_cases begin
    -- If the version exists, its id conflicts and nothing is added.
    insert or ignore into case_versions values (
        {_FIND_CASE_VERSION_SQL},
        new.case_id, new.group_name, new.input_id, new.context_id, new.checks_id, new.rubric,
        new.prompt, new.definition
    );
    insert or fail into run_cases values (
        new.run_id, new.case_id, new.position, new.rank, new.pane_order,
        {_FIND_CASE_VERSION_SQL}
    );
end;

create table steps (
    transcript_id integer not null,
{_STEP_COLUMNS_SQL}
    primary key (transcript_id, position)
);

create index repair_steps on steps (transcript_id) where kind = 'repair';

create index second_steps on steps (transcript_id) where position = 1 and kind != 'repair';

create table pending_steps (
    run_id integer not null references runs,
    case_id text not null,
    model text not null,
    repeat integer not null,
{_STEP_COLUMNS_SQL}
    primary key (run_id, case_id, model, repeat, position)
);

create table reply_versions (
    id integer primary key,
    -- The id of the first version that had this transcript.
    transcript_id integer not null,
    step_count integer not null,
    -- The step that is checked and graded.
    answer_position integer not null,
    reply_hash text not null,
    request_id text not null,
    status text not null,
    cause text,
    check_score real,
    valid_json integer,
    schema_fit integer,
    exact_match integer,
    fields_right real,
    after_cleanup integer,
    -- These summarize the transcript, so that scores and tables are read without its text.
    latency_s real,
    ttft_s real,
    input_tokens integer,
    output_tokens integer,
    cached_tokens integer,
    cost_usd real,
    retries integer not null,
    finish_reason text,
    verdicts text not null
);

create index reply_versions_by_hash on reply_versions (reply_hash);

create index reply_versions_by_transcript on reply_versions (transcript_id);

create index classified_versions on reply_versions (id) where instr(verdicts, '"predictions"');

create table run_replies (
    run_id integer not null references runs,
    case_id text not null,
    model text not null,
    repeat integer not null,
    version_id integer not null references reply_versions,
    reused_from integer,
    -- Whether the call failed or a check crashed.
    is_lost integer not null,
    -- The case's rank. It is null if the call failed or the case has no rubric.
    queue_rank integer,
    primary key (run_id, case_id, model, repeat)
) without rowid;

create index run_replies_by_version on run_replies (version_id);

create index lost_run_replies on run_replies (run_id, model) where is_lost;

create index queued_run_replies on run_replies (run_id, repeat, queue_rank, model, version_id)
where queue_rank is not null;

create table grade_events (
    id integer primary key,
    reply_hash text not null,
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
    undoes integer references grade_events,
    batch integer,
    sampling text,
    unique (reply_hash, item, grader, kind, at)
);

create index grade_events_by_run on grade_events (run_id, grader, kind) where run_id is not null;

create index undo_events on grade_events (undoes) where undoes is not null;

create table latest_grades (
    reply_hash text not null,
    item text not null,
    grader text not null,
    kind text not null,
    grade integer,
    at real not null,
    reason text,
    run_id integer,
    sampling text,
    primary key (reply_hash, item, grader, kind)
) without rowid;

create index latest_rulings on latest_grades (reply_hash, item) where kind = 'ruling';

create index latest_judge_grades on latest_grades (reply_hash) where kind = 'model';

create table judge_configs (
    grader text primary key,
    suite text not null,
    model text not null,
    instructions text not null,
    example_count integer not null,
    examples text not null,
    created_at real not null
);

create table reply_notes (
    reply_hash text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (reply_hash, grader)
)
"""


def _build_unpack_sql(column: str, *, replacement: str) -> str:
    """Build an expression for `column` with its references resolved. See `storage.texts`.

    `replacement` is the expression that replaces a reference to the row `t` of `texts`.
    """
    next_marker = "instr(replace(rest, char(64977), char(64976)), char(64976))"
    is_json = f"(substr(rest, {next_marker}, 1) = char(64977))"
    return f"""iif(instr({column}, char(64976)) or instr({column}, char(64977)), (
        with recursive parts (done, rest, n) as (
            select '', {column}, 0
            union all
            select done || {replacement.format(at=next_marker)},
                   substr(rest, {next_marker} + 25 + {is_json}),
                   n + 1
            from parts join texts t on t.hash = substr(rest, {next_marker} + 1, 24)
            where {next_marker}
        )
        select done || rest from parts order by n desc limit 1
    ), {column})"""


_PROMPT_SQL = _build_unpack_sql("prompt", replacement="substr(rest, 1, {at} - 1) || t.text")
# Text is escaped inside its JSON string. A JSON value replaces the string's quotes too.
_DEFINITION_SQL = _build_unpack_sql(
    "definition",
    replacement="""iif(
                substr(rest, {at}, 1) = char(64977),
                substr(rest, 1, {at} - 2) || t.text,
                substr(rest, 1, {at} - 1)
                    || substr(json_quote(t.text), 2, length(json_quote(t.text)) - 2)
            )""",
)

# `stored_replies` and `replies_by_hash` fix the join order, which suits the queries of this
# package. The documented views must not use them, so that the planner can reorder any query.
VIEWS_SQL = f"""
drop view graded_replies;

drop view model_totals;

drop view rulings;

drop table queue;

drop table repairs;

drop table replies;

drop table cases;

drop table grade_log;

drop table grades;

drop table notes;

create trigger keep_latest_grade after insert on grade_events begin
    insert into latest_grades
    values (
        new.reply_hash, new.item, new.grader, new.kind, new.grade, new.at, new.reason, new.run_id,
        new.sampling
    )
    on conflict (reply_hash, item, grader, kind) do update
    set grade = excluded.grade, at = excluded.at, reason = excluded.reason,
        run_id = excluded.run_id, sampling = excluded.sampling
    where excluded.at > latest_grades.at;
end;

create view stored_replies as
select r.*, v.* from run_replies r cross join reply_versions v on v.id = r.version_id;

create view replies_by_hash as
select r.*, v.* from reply_versions v cross join run_replies r on v.id = r.version_id;

create view effective_rulings as
select reply_hash, item, grader, grade, at from latest_grades g
where kind = 'ruling' and grade is not null and not exists (
    select 1 from latest_grades later
    where (later.reply_hash, later.item, later.kind) = (g.reply_hash, g.item, 'ruling')
        and later.grade is not null and (later.at, later.grader) > (g.at, g.grader)
);

create view cases as
select run_id, case_id, position, rank, pane_order as seats, group_name, input_id, checks_id,
    rubric,
    {_PROMPT_SQL} as prompt,
    {_DEFINITION_SQL} as definition,
    context_id
from stored_cases;

create view replies as
select run_id, case_id, model, repeat, reply_hash as words, request_id, reused_from, status, cause,
       check_score, valid_json, schema_fit, exact_match, fields_right, after_cleanup,
       v.latency_s, v.ttft_s, v.input_tokens, v.output_tokens, v.cost_usd, v.finish_reason,
       refused, error, error_cause, verdicts, tool_calls, reasoning, output,
       v.retries, retry_s, v.cached_tokens
from run_replies r join reply_versions v on v.id = r.version_id
join steps s on s.transcript_id = v.transcript_id and s.position = v.answer_position;

create view repairs as
select run_id, case_id, model, repeat, passed, s.latency_s, s.ttft_s, s.input_tokens,
       s.output_tokens, s.cost_usd, s.finish_reason, refused, error, error_cause, tool_calls,
       reasoning, output, s.retries, retry_s, s.cached_tokens
from run_replies r join reply_versions v on v.id = r.version_id
join steps s on s.transcript_id = v.transcript_id and s.kind = 'repair';

create view queue as
select r.run_id, repeat, queue_rank as rank, model, json_extract(item.value, '$.text') as item,
       reply_hash as words
from run_replies r join reply_versions v on v.id = r.version_id
join stored_cases c on c.run_id = r.run_id and c.case_id = r.case_id
join json_each(c.rubric) item
where queue_rank is not null;

create view grade_log as
select e.id, reply_hash as words, item, grader, kind, grade, at, reason,
       coalesce(replaced_by, run_id) as run_id, case_id, repeat, model, previous, undoes, batch,
       sampling
from grade_events e left join replaced_runs on replaced_runs.id = e.run_id;

create view grades as
select reply_hash as words, item, grader, kind, grade, at, reason, run_id from latest_grades;

create view notes as
select reply_hash as words, grader, note, at from reply_notes;

create view rulings as
select reply_hash as words, item, grader, grade, at from effective_rulings;

create view graded_replies as
select r.run_id, r.case_id, c.group_name, r.model, r.repeat, g.item,
       coalesce(ruling.grade, g.grade) as grade,
       iif(g.kind = 'model' and g.grader glob '*#????????',
           substr(g.grader, 1, length(g.grader) - 9), g.grader) as grader,
       g.kind, datetime(g.at, 'unixepoch') as graded_at, n.note, c.prompt, r.output,
       g.grade as own_grade, ruling.grader as ruled_by,
       iif(g.kind = 'model' and g.grader glob '*#????????',
           substr(g.grader, -8), null) as judge_config
from replies r
join cases c using (run_id, case_id)
join json_each(c.rubric) item
join grades g on g.words = r.words and g.item = json_extract(item.value, '$.text')
left join notes n on n.words = r.words and n.grader = g.grader
left join rulings ruling on g.kind = 'person' and (ruling.words, ruling.item) = (g.words, g.item)
where g.grade is not null and g.kind != 'ruling';

create view model_totals as
select run_id, model, count(*) as replies, sum(status = 'pass') as passed,
       sum(status = 'fail') as failed, sum(status = 'error') as errors,
       avg(latency_s) as mean_latency_s, sum(cost_usd) as cost_usd
from run_replies r join reply_versions v on v.id = r.version_id
group by run_id, model
"""
