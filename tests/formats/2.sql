-- A database of format 2. Never edit it: every later release must open it.
PRAGMA application_id = 1414875461;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'tui_eval','create_tables','2027-01-04 17:19:34.240317+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'tui_eval','grade_in_context','2027-01-04 17:19:34.242729+00:00');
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
    definition text not null, context_id text not null default '',
    primary key (run_id, case_id)
);
INSERT INTO "cases" VALUES(1,'greet',0,2,'[0, 1]','','96244cd2a179697861d68ec4','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','Say hello','{}','96244cd2a179697861d68ec4');
INSERT INTO "cases" VALUES(1,'part',1,0,'[1, 0]','','67f74376613edcd18ee30363','f0833956b6f93a2e17c0ad43','[{"text": "Is brief", "critical": false}]','Say goodbye','{"reference": "Goodbye!"}','6ba8d0ee035f2c9721bf94e1');
INSERT INTO "cases" VALUES(1,'vague',2,1,'[0, 1]','','ea8a5363bd922c29c64e23fe','a320222a6caa0288364b2ec5','[{"text": "Is brief", "critical": false}]','And?','{}','ea8a5363bd922c29c64e23fe');
INSERT INTO "cases" VALUES(2,'greet',0,1,'[0, 1]','','96244cd2a179697861d68ec4','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','Say hello','{}','96244cd2a179697861d68ec4');
INSERT INTO "cases" VALUES(2,'part',1,0,'[1, 0]','','67f74376613edcd18ee30363','f0833956b6f93a2e17c0ad43','[{"text": "Is brief", "critical": false}]','Say goodbye','{"reference": "Goodbye!"}','6ba8d0ee035f2c9721bf94e1');
INSERT INTO "cases" VALUES(3,'say-hello-663690',0,0,'[0]','','96244cd2a179697861d68ec4','d62b9fd0fb2ee3141ac49cc7','[]','Say hello','{}','96244cd2a179697861d68ec4');
CREATE TABLE copied_by (
    owner text not null,
    last_note_at real not null
);
CREATE TABLE failed_starts (
    path text primary key,
    suite text,
    failed_at text not null,
    after_run integer not null,
    error text not null
);
CREATE TABLE grade_log (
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
INSERT INTO "grade_log" VALUES(1,'c98f358fbd157364a3c743bf','Is warm','me','person',2,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(2,'38d6cd368ab24395ddd60d8e','Is warm','me','person',0,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(3,'966cf8402d4ff6af374dd28e','Is brief','me','person',2,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(4,'ca0d1f71c2819a0f5feb6869','Is brief','me','person',1,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(5,'9fc6d0f31ad884eb8b88b0c1','Is brief','me','person',1,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(6,'7a18a726a1a600dda08bd227','Is brief','me','person',1,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(7,'966cf8402d4ff6af374dd28e','Is brief','second','person',0,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(8,'ca0d1f71c2819a0f5feb6869','Is brief','second','person',1,1799083174.30089,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(9,'966cf8402d4ff6af374dd28e','Is brief','me','ruling',1,1.79908317434210681916e+09,NULL,1,'part',1,'a',NULL,NULL,NULL);
CREATE TABLE grades (
    words text not null,
    item text not null,
    grader text not null,
    kind text not null,
    grade integer,
    at real not null,
    reason text, run_id integer,
    primary key (words, item, grader, kind)
) without rowid;
INSERT INTO "grades" VALUES('38d6cd368ab24395ddd60d8e','Is warm','me','person',0,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('7a18a726a1a600dda08bd227','Is brief','me','person',1,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('966cf8402d4ff6af374dd28e','Is brief','me','person',2,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('966cf8402d4ff6af374dd28e','Is brief','me','ruling',1,1.79908317434210681916e+09,NULL,1);
INSERT INTO "grades" VALUES('966cf8402d4ff6af374dd28e','Is brief','second','person',0,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('9fc6d0f31ad884eb8b88b0c1','Is brief','me','person',1,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('c98f358fbd157364a3c743bf','Is warm','me','person',2,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('ca0d1f71c2819a0f5feb6869','Is brief','me','person',1,1799083174.30089,NULL,1);
INSERT INTO "grades" VALUES('ca0d1f71c2819a0f5feb6869','Is brief','second','person',1,1799083174.30089,NULL,1);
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
INSERT INTO "models" VALUES(1,0,'a','a','http://localhost:8000/v1',3,'{"name": "a", "model": "a", "base_url": "http://localhost:8000/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(1,1,'b','b','http://localhost:8000/v1',3,'{"name": "b", "model": "b", "base_url": "http://localhost:8000/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(2,0,'a','a','http://localhost:8000/v1',2,'{"name": "a", "model": "a", "base_url": "http://localhost:8000/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(2,1,'b','b','http://localhost:8000/v1',2,'{"name": "b", "model": "b", "base_url": "http://localhost:8000/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(3,0,'a','a','http://localhost:8000/v1',1,'{"name": "a", "model": "a", "base_url": "http://localhost:8000/v1", "api_key_env": "LLM_API_KEY", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
CREATE TABLE notes (
    words text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (words, grader)
);
INSERT INTO "notes" VALUES('c98f358fbd157364a3c743bf','me','warm #tone',1799083174.30089);
CREATE TABLE queue (
    run_id integer not null references runs,
    repeat integer not null,
    rank integer not null,
    model text not null,
    item text not null,
    words text not null,
    primary key (run_id, repeat, rank, model, item)
) without rowid;
INSERT INTO "queue" VALUES(1,1,2,'b','Is warm','38d6cd368ab24395ddd60d8e');
INSERT INTO "queue" VALUES(1,1,1,'b','Is brief','7a18a726a1a600dda08bd227');
INSERT INTO "queue" VALUES(1,1,0,'a','Is brief','966cf8402d4ff6af374dd28e');
INSERT INTO "queue" VALUES(1,1,1,'a','Is brief','9fc6d0f31ad884eb8b88b0c1');
INSERT INTO "queue" VALUES(1,1,2,'a','Is warm','c98f358fbd157364a3c743bf');
INSERT INTO "queue" VALUES(1,1,0,'b','Is brief','ca0d1f71c2819a0f5feb6869');
INSERT INTO "queue" VALUES(2,1,1,'b','Is warm','38d6cd368ab24395ddd60d8e');
INSERT INTO "queue" VALUES(2,1,0,'a','Is brief','966cf8402d4ff6af374dd28e');
INSERT INTO "queue" VALUES(2,1,1,'a','Is warm','c98f358fbd157364a3c743bf');
INSERT INTO "queue" VALUES(2,1,0,'b','Is brief','ca0d1f71c2819a0f5feb6869');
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
INSERT INTO "replies" VALUES(1,'part','a',1,'966cf8402d4ff6af374dd28e','558302bce939b458e4356e44',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.74847899961605435237e-03,1.6953599997577839531e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says goodbye');
INSERT INTO "replies" VALUES(1,'greet','a',1,'c98f358fbd157364a3c743bf','d2f5720e4f2cf1e806a912ab',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,6.00074500016489764675e-03,5.96690499969554366543e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'vague','a',1,'9fc6d0f31ad884eb8b88b0c1','858acf67ae71bf3447e47dfe',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,5.79793199995037866756e-03,5.57019200005015591159e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says goodbye');
INSERT INTO "replies" VALUES(1,'part','b',1,'ca0d1f71c2819a0f5feb6869','cd87793e2745f03fb47188e8',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,6.98842800011334475129e-03,0.00695210399953794,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says goodbye');
INSERT INTO "replies" VALUES(1,'vague','b',1,'7a18a726a1a600dda08bd227','5e8f72a4edb0a9204342d14d',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,7.75586399959138361737e-03,7.72251399939705152064e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says goodbye');
INSERT INTO "replies" VALUES(1,'greet','b',1,'38d6cd368ab24395ddd60d8e','08e111e7ae23e4d08758d270',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,8.40504299958411138504e-03,8.37168299949553329497e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(2,'part','a',1,'966cf8402d4ff6af374dd28e','558302bce939b458e4356e44',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.74847899961605435237e-03,1.6953599997577839531e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says goodbye');
INSERT INTO "replies" VALUES(2,'greet','a',1,'c98f358fbd157364a3c743bf','d2f5720e4f2cf1e806a912ab',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,6.00074500016489764675e-03,5.96690499969554366543e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(2,'part','b',1,'ca0d1f71c2819a0f5feb6869','cd87793e2745f03fb47188e8',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,6.98842800011334475129e-03,0.00695210399953794,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says goodbye');
INSERT INTO "replies" VALUES(2,'greet','b',1,'38d6cd368ab24395ddd60d8e','08e111e7ae23e4d08758d270',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,8.40504299958411138504e-03,8.37168299949553329497e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(3,'say-hello-663690','a',1,'c98f358fbd157364a3c743bf','d2f5720e4f2cf1e806a912ab',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,6.45713999801955651491e-04,0.000610441000389983,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
CREATE TABLE runs (
    id integer primary key autoincrement,
    suite text not null,
    source text not null,
    path text not null,
    started_at text not null,
    seed integer not null,
    settings text not null,
    options text not null
, label text not null default '', edited_from integer);
INSERT INTO "runs" VALUES(1,'greetings','run','/suites/suite.yaml','2027-01-04 17:19:34',3462458992,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": [], "base_url": "", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','first try',NULL);
INSERT INTO "runs" VALUES(2,'greetings','run','/suites/suite.yaml','2027-01-04 17:19:34',3462458992,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": [], "base_url": "", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','',1);
INSERT INTO "runs" VALUES(3,'ask','ask','','2027-01-04 17:19:34',1546212114,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": ["a"], "base_url": "http://localhost:8000/v1", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','',NULL);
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
CREATE VIEW model_totals as
select run_id, model, count(*) as replies, sum(status = 'pass') as passed, sum(status = 'fail') as failed,
       sum(status = 'error') as errors, avg(latency_s) as mean_latency_s, sum(cost_usd) as cost_usd
from replies group by run_id, model;
CREATE INDEX cases_by_input on cases (input_id, run_id, rank);
CREATE INDEX own_grades on grade_log (run_id, grader, kind) where run_id is not null;
CREATE INDEX undone_grades on grade_log (undoes) where undoes is not null;
CREATE INDEX given_rulings on grades (words, item) where kind = 'ruling';
CREATE VIEW rulings as
select words, item, grader, grade, at from grades g
where kind = 'ruling' and grade is not null and not exists (
    select 1 from grades later
    where (later.words, later.item, later.kind) = (g.words, g.item, 'ruling')
        and later.grade is not null and (later.at, later.grader) > (g.at, g.grader)
);
CREATE VIEW graded_replies as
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
CREATE TRIGGER keep_latest_grade after insert on grade_log begin
    insert into grades
    values (new.words, new.item, new.grader, new.kind, new.grade, new.at, new.reason, new.run_id)
    on conflict (words, item, grader, kind) do update
    set grade = excluded.grade, at = excluded.at, reason = excluded.reason, run_id = excluded.run_id
    where excluded.at > grades.at;
end;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',3);
COMMIT;
