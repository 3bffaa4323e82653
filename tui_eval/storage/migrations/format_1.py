"""The schema of format 1. The column `words` holds a reply hash."""

# SQLite stores this text verbatim. A backslash wraps a long line without changing it.
SCHEMA_SQL = """
create table runs (
    id integer primary key autoincrement,
    suite text not null,
    source text not null,
    path text not null,
    started_at text not null,
    seed integer not null,
    settings text not null,
    options text not null
);

create table models (
    run_id integer not null references runs,
    position integer not null,
    name text not null,
    model text not null,
    base_url text not null,
    planned integer not null,
    settings text not null,
    primary key (run_id, name)
);

create table cases (
    run_id integer not null references runs,
    case_id text not null,
    position integer not null,
    rank integer not null,
    seats text not null,
    group_name text not null,
    input_id text not null,
    checks_id text not null,
    rubric text not null,
    prompt text not null,
    definition text not null,
    primary key (run_id, case_id)
);

create index cases_by_position on cases (run_id, position);

create index cases_by_rank on cases (run_id, rank);

create table replies (
    run_id integer not null references runs,
    case_id text not null,
    model text not null,
    repeat integer not null,
    words text not null,
    request_id text not null,
    reused_from integer,
    status text not null,
    cause text,
    check_score real,
    valid_json integer,
    schema_fit integer,
    exact_match integer,
    fields_right real,
    after_cleanup integer,
    latency_s real,
    ttft_s real,
    input_tokens integer,
    output_tokens integer,
    cost_usd real,
    finish_reason text,
    refused integer not null,
    error text,
    error_cause text,
    verdicts text not null,
    tool_calls text not null,
    reasoning text not null,
    output text not null,
    primary key (run_id, case_id, model, repeat)
);

create index lost_replies on replies (run_id, model) \
where status = 'error' or cause = 'check_crashed';

create table repairs (
    run_id integer not null references runs,
    case_id text not null,
    model text not null,
    repeat integer not null,
    passed integer,
    latency_s real,
    ttft_s real,
    input_tokens integer,
    output_tokens integer,
    cost_usd real,
    finish_reason text,
    refused integer not null,
    error text,
    error_cause text,
    tool_calls text not null,
    reasoning text not null,
    output text not null,
    primary key (run_id, case_id, model, repeat)
);

create table queue (
    run_id integer not null references runs,
    repeat integer not null,
    rank integer not null,
    model text not null,
    item text not null,
    words text not null,
    primary key (run_id, repeat, rank, model, item)
) without rowid;

create index queue_by_words on queue (run_id, words, item);

create trigger queue_new_reply after insert on replies when new.status != 'error' begin
    insert or replace into queue
    select new.run_id, new.repeat, cases.rank, new.model, \
json_extract(item.value, '$.text'), new.words
    from cases, json_each(cases.rubric) as item
    where cases.run_id = new.run_id and cases.case_id = new.case_id;
end;

create table grade_log (
    id integer primary key,
    words text not null,
    item text not null,
    grader text not null,
    kind text not null check (kind in ('person', 'model')),
    grade integer check (grade in (0, 1, 2)),
    at real not null,
    reason text,
    run_id integer,
    case_id text,
    repeat integer,
    model text,
    previous integer,
    undoes integer references grade_log,
    unique (words, item, grader, kind, at)
);

create index own_grades on grade_log (run_id, grader) where run_id is not null;

create index undone_grades on grade_log (undoes) where undoes is not null;

create table grades (
    words text not null,
    item text not null,
    grader text not null,
    kind text not null,
    grade integer,
    at real not null,
    reason text,
    primary key (words, item, grader, kind)
) without rowid;

create trigger keep_latest_grade after insert on grade_log begin
    insert into grades values \
(new.words, new.item, new.grader, new.kind, new.grade, new.at, new.reason)
    on conflict (words, item, grader, kind) do update
    set grade = excluded.grade, at = excluded.at, reason = excluded.reason \
where excluded.at > grades.at;
end;

create table notes (
    words text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (words, grader)
);

create table baselines (
    suite text not null,
    model text not null,
    run_id integer not null references runs,
    primary key (suite, model)
);

create view graded_replies as
select r.run_id, r.case_id, c.group_name, r.model, r.repeat, g.item, g.grade, g.grader, g.kind,
       datetime(g.at, 'unixepoch') as graded_at, n.note, c.prompt, r.output
from replies r
join cases c using (run_id, case_id)
join json_each(c.rubric) item
join grades g on g.words = r.words and g.item = json_extract(item.value, '$.text')
left join notes n on n.words = r.words and n.grader = g.grader
where g.grade is not null;

create view model_totals as
select run_id, model, count(*) as replies, sum(status = 'pass') as passed, \
sum(status = 'fail') as failed,
       sum(status = 'error') as errors, avg(latency_s) as mean_latency_s, sum(cost_usd) as cost_usd
from replies group by run_id, model
"""
