-- A database of format 1, with a changed system prompt, two graders, a judge and imports.
-- Its grades are scripted. Never edit it: every later release must open it.
PRAGMA application_id = 1414875461;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'tui_eval','create_tables','2027-01-02 17:55:17.400125+00:00');
CREATE TABLE baselines (
    suite text not null,
    model text not null,
    run_id integer not null references runs,
    primary key (suite, model)
);
INSERT INTO "baselines" VALUES('shop','a',1);
INSERT INTO "baselines" VALUES('shop','b',1);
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
INSERT INTO "cases" VALUES(1,'return',0,1,'[0, 1]','','266db3f6257f1c5bac790a60','4917aae71c110f908d9ae542','[{"text": "Follows the policy", "critical": false}]','Can I return it?','{"default_system": "Returns within 30 days."}');
INSERT INTO "cases" VALUES(1,'own',1,0,'[1, 0]','','734f54e9b4006d6c1f4d5b7f','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','system: Be brief.

user: Hello?','{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]}');
INSERT INTO "cases" VALUES(2,'return',0,1,'[0, 1]','','266db3f6257f1c5bac790a60','4917aae71c110f908d9ae542','[{"text": "Follows the policy", "critical": false}]','Can I return it?','{"default_system": "No returns."}');
INSERT INTO "cases" VALUES(2,'own',1,0,'[1, 0]','','734f54e9b4006d6c1f4d5b7f','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','system: Be brief.

user: Hello?','{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]}');
INSERT INTO "cases" VALUES(3,'return',0,1,'[1, 0]','','266db3f6257f1c5bac790a60','4917aae71c110f908d9ae542','[{"text": "Follows the policy", "critical": false}]','Can I return it?','{}');
INSERT INTO "cases" VALUES(3,'own',1,0,'[0, 1]','','734f54e9b4006d6c1f4d5b7f','d3dd9439280265b88811f46d','[{"text": "Is warm", "critical": false}]','system: Be brief.

user: Hello?','{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]}');
INSERT INTO "cases" VALUES(4,'1',0,0,'[0, 1]','','2630421b476c4c3722318813','26cd2a70abd393c2c47f94a8','[{"text": "Overall quality", "critical": false}]','','{}');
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
INSERT INTO "grade_log" VALUES(1,'c459d7036bd7d13bdb35742a','Is warm','first','person',2,1.79891251752104473111e+09,NULL,1,'own',1,'a',NULL,NULL);
INSERT INTO "grade_log" VALUES(2,'1d111530011b829a7010b088','Is warm','first','person',1,1798912517.52342,NULL,1,'own',1,'b',NULL,NULL);
INSERT INTO "grade_log" VALUES(3,'791682455890c422b2d3bb25','Follows the policy','first','person',0,1.79891251752490568161e+09,NULL,1,'return',1,'b',NULL,NULL);
INSERT INTO "grade_log" VALUES(4,'950528187fbcaa795de57e21','Follows the policy','first','person',2,1.79891251752548170087e+09,NULL,1,'return',1,'a',NULL,NULL);
INSERT INTO "grade_log" VALUES(5,'950528187fbcaa795de57e21','Follows the policy','second','person',0,1.79891251752752614027e+09,NULL,1,'return',1,'a',NULL,NULL);
INSERT INTO "grade_log" VALUES(6,'950528187fbcaa795de57e21','Follows the policy','second','person',NULL,1.798912517527904272e+09,NULL,1,'return',1,'a',0,5);
INSERT INTO "grade_log" VALUES(7,'791682455890c422b2d3bb25','Follows the policy','second','person',1,1.79891251752891826627e+09,NULL,1,'return',1,'b',NULL,NULL);
INSERT INTO "grade_log" VALUES(8,'950528187fbcaa795de57e21','Follows the policy','j','model',1,1.79891251793987035751e+09,'so so',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(9,'791682455890c422b2d3bb25','Follows the policy','j','model',1,1.79891251794005608555e+09,'so so',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(10,'c459d7036bd7d13bdb35742a','Is warm','j','model',1,1.79891251794019961353e+09,'so so',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(11,'1d111530011b829a7010b088','Is warm','j','model',1,1.79891251794034409518e+09,'so so',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "grade_log" VALUES(12,'950528187fbcaa795de57e21','Follows the policy','first','person',1,1.79891251898005223273e+09,NULL,2,'return',1,'a',2,NULL);
INSERT INTO "grade_log" VALUES(13,'950528187fbcaa795de57e21','Follows the policy','first','person',2,1.79891251898099803919e+09,NULL,2,'return',1,'a',1,12);
INSERT INTO "grade_log" VALUES(14,'791682455890c422b2d3bb25','Follows the policy','first','person',1,1.79891251898252749448e+09,NULL,2,'return',1,'b',0,NULL);
INSERT INTO "grade_log" VALUES(15,'6ad3a5f4e0776674c583354a','Overall quality','first','person',2,1.79891251958533906932e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "grades" VALUES('1d111530011b829a7010b088','Is warm','first','person',1,1798912517.52342,NULL);
INSERT INTO "grades" VALUES('1d111530011b829a7010b088','Is warm','j','model',1,1.79891251794034409518e+09,'so so');
INSERT INTO "grades" VALUES('6ad3a5f4e0776674c583354a','Overall quality','first','person',2,1.79891251958533906932e+09,NULL);
INSERT INTO "grades" VALUES('791682455890c422b2d3bb25','Follows the policy','first','person',1,1.79891251898252749448e+09,NULL);
INSERT INTO "grades" VALUES('791682455890c422b2d3bb25','Follows the policy','j','model',1,1.79891251794005608555e+09,'so so');
INSERT INTO "grades" VALUES('791682455890c422b2d3bb25','Follows the policy','second','person',1,1.79891251752891826627e+09,NULL);
INSERT INTO "grades" VALUES('950528187fbcaa795de57e21','Follows the policy','first','person',2,1.79891251898099803919e+09,NULL);
INSERT INTO "grades" VALUES('950528187fbcaa795de57e21','Follows the policy','j','model',1,1.79891251793987035751e+09,'so so');
INSERT INTO "grades" VALUES('950528187fbcaa795de57e21','Follows the policy','second','person',NULL,1.798912517527904272e+09,NULL);
INSERT INTO "grades" VALUES('c459d7036bd7d13bdb35742a','Is warm','first','person',2,1.79891251752104473111e+09,NULL);
INSERT INTO "grades" VALUES('c459d7036bd7d13bdb35742a','Is warm','j','model',1,1.79891251794019961353e+09,'so so');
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
INSERT INTO "models" VALUES(1,0,'a','a','http://127.0.0.1:46793/v1',2,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
INSERT INTO "models" VALUES(1,1,'b','b','http://127.0.0.1:46793/v1',2,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
INSERT INTO "models" VALUES(2,0,'a','a','http://127.0.0.1:46793/v1',2,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
INSERT INTO "models" VALUES(2,1,'b','b','http://127.0.0.1:46793/v1',2,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0}');
INSERT INTO "models" VALUES(3,0,'a','a','http://127.0.0.1:46793/v1',2,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": null}');
INSERT INTO "models" VALUES(3,1,'b','b','http://127.0.0.1:46793/v1',2,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:46793/v1", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": null}');
INSERT INTO "models" VALUES(4,0,'a','','',1,'{"name": "a", "model": "", "base_url": "", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": null, "rpm": null, "timeout": null}');
INSERT INTO "models" VALUES(4,1,'b','','',1,'{"name": "b", "model": "", "base_url": "", "api_key_env": "", "preset": "", "system": "", "params": {}, "price": null, "concurrency": null, "rpm": null, "timeout": null}');
CREATE TABLE notes (
    words text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (words, grader)
);
INSERT INTO "notes" VALUES('950528187fbcaa795de57e21','first','right #policy',1.7989125175258693695e+09);
INSERT INTO "notes" VALUES('791682455890c422b2d3bb25','second','vague',1.79891251752903270728e+09);
INSERT INTO "notes" VALUES('6ad3a5f4e0776674c583354a','first','short',1.79891251958533906932e+09);
CREATE TABLE queue (
    run_id integer not null references runs,
    repeat integer not null,
    rank integer not null,
    model text not null,
    item text not null,
    words text not null,
    primary key (run_id, repeat, rank, model, item)
) without rowid;
INSERT INTO "queue" VALUES(1,1,0,'b','Is warm','1d111530011b829a7010b088');
INSERT INTO "queue" VALUES(1,1,1,'b','Follows the policy','791682455890c422b2d3bb25');
INSERT INTO "queue" VALUES(1,1,1,'a','Follows the policy','950528187fbcaa795de57e21');
INSERT INTO "queue" VALUES(1,1,0,'a','Is warm','c459d7036bd7d13bdb35742a');
INSERT INTO "queue" VALUES(2,1,0,'b','Is warm','1d111530011b829a7010b088');
INSERT INTO "queue" VALUES(2,1,1,'b','Follows the policy','791682455890c422b2d3bb25');
INSERT INTO "queue" VALUES(2,1,1,'a','Follows the policy','950528187fbcaa795de57e21');
INSERT INTO "queue" VALUES(2,1,0,'a','Is warm','c459d7036bd7d13bdb35742a');
INSERT INTO "queue" VALUES(3,1,0,'b','Is warm','1d111530011b829a7010b088');
INSERT INTO "queue" VALUES(3,1,1,'b','Follows the policy','791682455890c422b2d3bb25');
INSERT INTO "queue" VALUES(3,1,1,'a','Follows the policy','950528187fbcaa795de57e21');
INSERT INTO "queue" VALUES(3,1,0,'a','Is warm','c459d7036bd7d13bdb35742a');
INSERT INTO "queue" VALUES(4,1,0,'b','Overall quality','02b2a5bd16aed97a7a5520ce');
INSERT INTO "queue" VALUES(4,1,0,'a','Overall quality','6ad3a5f4e0776674c583354a');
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
INSERT INTO "replies" VALUES(1,'own','a',1,'c459d7036bd7d13bdb35742a','712db388e9f36b30fc1b006b',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.30438200039861840195e-03,1.18392400008815457113e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'return','a',1,'950528187fbcaa795de57e21','ceb6b7047ee2c2df31f20e88',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.3171590000856667757e-03,2.1956900000077439472e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'own','b',1,'1d111530011b829a7010b088','bd445361b52f2c7395151537',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.69947100014178431592e-03,2.62476000034439493902e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(1,'return','b',1,'791682455890c422b2d3bb25','8c843f19c1e6a50156a77958',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3.45329299989316496066e-03,3.3795370000007096678e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(2,'return','a',1,'950528187fbcaa795de57e21','1e659257ac8d25d0101193f0',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.32792300018991227261e-03,1.188881999951263424e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(2,'own','a',1,'c459d7036bd7d13bdb35742a','712db388e9f36b30fc1b006b',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.52373000012084958143e-03,2.41082700040351483039e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(2,'own','b',1,'1d111530011b829a7010b088','bd445361b52f2c7395151537',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3.18700400021043606102e-03,3.10269700003118487074e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(2,'return','b',1,'791682455890c422b2d3bb25','2353d67f2df8133bc6d1a417',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3.53269500010355841368e-03,3.4609889999046572484e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(3,'return','a',1,'950528187fbcaa795de57e21','ceb6b7047ee2c2df31f20e88',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.3171590000856667757e-03,2.1956900000077439472e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(3,'return','b',1,'791682455890c422b2d3bb25','8c843f19c1e6a50156a77958',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3.45329299989316496066e-03,3.3795370000007096678e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(3,'own','a',1,'c459d7036bd7d13bdb35742a','712db388e9f36b30fc1b006b',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.30438200039861840195e-03,1.18392400008815457113e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(3,'own','b',1,'1d111530011b829a7010b088','bd445361b52f2c7395151537',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.69947100014178431592e-03,2.62476000034439493902e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','b says hello');
INSERT INTO "replies" VALUES(4,'1','a',1,'6ad3a5f4e0776674c583354a','',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[]','[]','','yes');
INSERT INTO "replies" VALUES(4,'1','b',1,'02b2a5bd16aed97a7a5520ce','',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[]','[]','','no');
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
INSERT INTO "runs" VALUES(1,'shop','run','suite.yaml','2027-01-02 17:55:17',3779726072,'{"repeats": 1, "margin": 0.05, "scale": ["no", "almost", "yes"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": ""}, "defaults": {"system": "Returns within 30 days."}}','{"models": [], "base_url": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": []}');
INSERT INTO "runs" VALUES(2,'shop','run','suite.yaml','2027-01-02 17:55:18',1214214630,'{"repeats": 1, "margin": 0.05, "scale": ["no", "almost", "yes"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": ""}, "defaults": {"system": "No returns."}}','{"models": [], "base_url": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": []}');
INSERT INTO "runs" VALUES(3,'shop','import','1-replies.csv','2027-01-02 17:55:19',262945154,'{"repeats": 1, "margin": 0.05, "scale": ["no", "almost", "yes"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": ""}, "defaults": {"system": "Returns within 30 days.", "params": {}}}','{"models": [], "base_url": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": []}');
INSERT INTO "runs" VALUES(4,'results','import','results.csv','2027-01-02 17:55:19',3974164305,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": ""}, "defaults": {}}','{"models": [], "base_url": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": []}');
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
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
