-- A database of format 1. Never edit it: every later release must open it.
PRAGMA application_id = 1414875461;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'tui_eval','create_tables','2027-01-02 14:27:11.180759+00:00');
CREATE TABLE baselines (
    suite text not null,
    model text not null,
    run_id integer not null references runs,
    primary key (suite, model)
);
INSERT INTO "baselines" VALUES('greetings','a',1);
INSERT INTO "baselines" VALUES('greetings','b',1);
CREATE TABLE cases (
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
INSERT INTO "cases" VALUES(1,'greet',0,0,'[0, 1]','','96244cd2a179697861d68ec4','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','Say hello','{}');
INSERT INTO "cases" VALUES(1,'json',1,1,'[0, 1]','','79272a52c471aa79422b007f','7deb9d3c231d0fb735d43654','[]','JSON, please','{"schema": {"type": "object"}, "repair": true}');
CREATE TABLE grade_log (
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
INSERT INTO "grade_log" VALUES(1,'c98f358fbd157364a3c743bf','Is warm','me','person',1,1.79890003126908564565e+09,NULL,1,'greet',1,'a',NULL,NULL);
INSERT INTO "grade_log" VALUES(2,'c98f358fbd157364a3c743bf','Is warm','me','person',NULL,1.79890003126950979235e+09,NULL,1,'greet',1,'a',1,1);
INSERT INTO "grade_log" VALUES(3,'c98f358fbd157364a3c743bf','Is warm','me','person',2,1.79890003127232432364e+09,NULL,1,'greet',1,'a',NULL,NULL);
INSERT INTO "grade_log" VALUES(4,'38d6cd368ab24395ddd60d8e','Is warm','me','person',0,1.79890003127267193794e+09,NULL,1,'greet',1,'b',NULL,NULL);
CREATE TABLE grades (
    words text not null,
    item text not null,
    grader text not null,
    kind text not null,
    grade integer,
    at real not null,
    reason text,
    primary key (words, item, grader, kind)
) without rowid;
INSERT INTO "grades" VALUES('38d6cd368ab24395ddd60d8e','Is warm','me','person',0,1.79890003127267193794e+09,NULL);
INSERT INTO "grades" VALUES('c98f358fbd157364a3c743bf','Is warm','me','person',2,1.79890003127232432364e+09,NULL);
CREATE TABLE models (
    run_id integer not null references runs,
    position integer not null,
    name text not null,
    model text not null,
    base_url text not null,
    planned integer not null,
    settings text not null,
    primary key (run_id, name)
);
INSERT INTO "models" VALUES(1,0,'a','a','http://127.0.0.1:39313/v1',2,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:39313/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
INSERT INTO "models" VALUES(1,1,'b','b','http://127.0.0.1:39313/v1',2,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:39313/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
CREATE TABLE notes (
    words text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (words, grader)
);
INSERT INTO "notes" VALUES('c98f358fbd157364a3c743bf','me','warm #tone',1.0);
CREATE TABLE queue (
    run_id integer not null references runs,
    repeat integer not null,
    rank integer not null,
    model text not null,
    item text not null,
    words text not null,
    primary key (run_id, repeat, rank, model, item)
) without rowid;
INSERT INTO "queue" VALUES(1,1,0,'b','Is warm','38d6cd368ab24395ddd60d8e');
INSERT INTO "queue" VALUES(1,1,0,'a','Is warm','c98f358fbd157364a3c743bf');
CREATE TABLE repairs (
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
INSERT INTO "repairs" VALUES(1,'json','a',1,0,1.13109099947905633598e-03,1.05765299940685508772e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','','a says hello');
INSERT INTO "repairs" VALUES(1,'json','b',1,0,1.70060800064675277099e-03,1.07152900000073714181e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','','b says hello');
CREATE TABLE replies (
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
INSERT INTO "replies" VALUES(1,'greet','a',1,'c98f358fbd157364a3c743bf','cbf70d6f102815b019434ef4',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.4914469993527745828e-03,1.3816809996569645591e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'json','a',1,'8f2497ad32e79de7273a9ab9','36f4f05f2ba2216bf7773136',NULL,'fail','prose',0.0,0,0,NULL,NULL,0,3.1250100000761449337e-03,2.43012699957034783437e-03,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 12]}]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'json','b',1,'f4ea37e3b83d79be672c2dec','cb1db107d0594029c5f6575a',NULL,'fail','prose',0.0,0,0,NULL,NULL,0,4.63167499947303440421e-03,4.56140299957041861489e-03,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 12]}]','[]','','b says hello');
INSERT INTO "replies" VALUES(1,'greet','b',1,'38d6cd368ab24395ddd60d8e','f7d77cacc4a75920f7e38ca6',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,5.87580800038267625495e-03,4.10235300023487070575e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
CREATE TABLE runs (
    id integer primary key autoincrement,
    suite text not null,
    source text not null,
    path text not null,
    started_at text not null,
    seed integer not null,
    settings text not null,
    options text not null
);
INSERT INTO "runs" VALUES(1,'greetings','run','suite.yaml','2027-01-02 14:27:11',445564880,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": ""}, "defaults": {}}','{"models": [], "base_url": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": []}');
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX cases_by_position on cases (run_id, position);
CREATE INDEX cases_by_rank on cases (run_id, rank);
CREATE INDEX lost_replies on replies (run_id, model) where status = 'error' or cause = 'check_crashed';
CREATE INDEX queue_by_words on queue (run_id, words, item);
CREATE TRIGGER queue_new_reply after insert on replies when new.status != 'error' begin
    insert or replace into queue
    select new.run_id, new.repeat, cases.rank, new.model, json_extract(item.value, '$.text'), new.words
    from cases, json_each(cases.rubric) as item
    where cases.run_id = new.run_id and cases.case_id = new.case_id;
end;
CREATE INDEX own_grades on grade_log (run_id, grader) where run_id is not null;
CREATE INDEX undone_grades on grade_log (undoes) where undoes is not null;
CREATE TRIGGER keep_latest_grade after insert on grade_log begin
    insert into grades values (new.words, new.item, new.grader, new.kind, new.grade, new.at, new.reason)
    on conflict (words, item, grader, kind) do update
    set grade = excluded.grade, at = excluded.at, reason = excluded.reason where excluded.at > grades.at;
end;
CREATE VIEW graded_replies as
select r.run_id, r.case_id, c.group_name, r.model, r.repeat, g.item, g.grade, g.grader, g.kind,
       datetime(g.at, 'unixepoch') as graded_at, n.note, c.prompt, r.output
from replies r
join cases c using (run_id, case_id)
join json_each(c.rubric) item
join grades g on g.words = r.words and g.item = json_extract(item.value, '$.text')
left join notes n on n.words = r.words and n.grader = g.grader
where g.grade is not null;
CREATE VIEW model_totals as
select run_id, model, count(*) as replies, sum(status = 'pass') as passed, sum(status = 'fail') as failed,
       sum(status = 'error') as errors, avg(latency_s) as mean_latency_s, sum(cost_usd) as cost_usd
from replies group by run_id, model;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
