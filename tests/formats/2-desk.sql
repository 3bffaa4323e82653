-- A database of format 2, with repairs, tool calls, failed calls, long text and two reusing runs.
PRAGMA application_id = 1414875461;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'tui_eval','create_tables','2027-01-07 12:52:01.517921+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'tui_eval','grade_in_context','2027-01-07 12:52:01.536600+00:00');
CREATE TABLE baselines (
    suite text not null,
    model text not null,
    run_id integer not null references runs,
    primary key (suite, model)
);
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
INSERT INTO "cases" VALUES(1,'json',0,2,'[0, 1]','','74489927909b2d7370aeab27','b9ba7d8dc67c88dfb278dc9f','[]','Name her in JSON','{"schema": {"description": "A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. ", "required": ["name"], "type": "object"}, "repair": true}','74489927909b2d7370aeab27');
INSERT INTO "cases" VALUES(1,'tool',1,0,'[1, 0]','','2e7e468eb467f83c243fc342','26cd2a70abd393c2c47f94a8','[{"text": "Overall quality", "critical": false}]','Use the tool','{"tools": [{"name": "look"}]}','2e7e468eb467f83c243fc342');
INSERT INTO "cases" VALUES(1,'long',2,3,'[0, 1]','','bad75d8f3cd0d5ed9bbfe391','891698128809be21d52b96ec','[{"text": "Is warm", "critical": false}]','system: Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.


user: Hello','{"messages": [{"role": "system", "content": "Rule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\n"}, {"role": "user", "content": "Hello"}], "checks": [{"contains": "hello"}]}','bad75d8f3cd0d5ed9bbfe391');
INSERT INTO "cases" VALUES(1,'down',3,1,'[0, 1]','','848e2ec93ad9084bb2983abc','1a30297716a069a3f4cd4fc7','[{"text": "Is right", "critical": false}]','Think','{}','848e2ec93ad9084bb2983abc');
INSERT INTO "cases" VALUES(2,'json',0,2,'[0, 1]','','74489927909b2d7370aeab27','b9ba7d8dc67c88dfb278dc9f','[]','Name her in JSON','{"schema": {"description": "A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. ", "required": ["name"], "type": "object"}, "repair": true}','74489927909b2d7370aeab27');
INSERT INTO "cases" VALUES(2,'tool',1,0,'[0, 1]','','2e7e468eb467f83c243fc342','26cd2a70abd393c2c47f94a8','[{"text": "Overall quality", "critical": false}]','Use the tool','{"tools": [{"name": "look"}]}','2e7e468eb467f83c243fc342');
INSERT INTO "cases" VALUES(2,'long',2,3,'[0, 1]','','bad75d8f3cd0d5ed9bbfe391','891698128809be21d52b96ec','[{"text": "Is warm", "critical": false}]','system: Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.


user: Hello','{"messages": [{"role": "system", "content": "Rule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\n"}, {"role": "user", "content": "Hello"}], "checks": [{"contains": "hello"}]}','bad75d8f3cd0d5ed9bbfe391');
INSERT INTO "cases" VALUES(2,'down',3,1,'[1, 0]','','848e2ec93ad9084bb2983abc','1a30297716a069a3f4cd4fc7','[{"text": "Is right", "critical": false}]','Think','{}','848e2ec93ad9084bb2983abc');
INSERT INTO "cases" VALUES(3,'json',0,2,'[0, 1]','','74489927909b2d7370aeab27','b9ba7d8dc67c88dfb278dc9f','[]','Name her in JSON','{"schema": {"description": "A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. A customer. ", "required": ["name"], "type": "object"}, "repair": true}','74489927909b2d7370aeab27');
INSERT INTO "cases" VALUES(3,'tool',1,0,'[1, 0]','','2e7e468eb467f83c243fc342','26cd2a70abd393c2c47f94a8','[{"text": "Overall quality", "critical": false}]','Use the tool','{"tools": [{"name": "look"}]}','2e7e468eb467f83c243fc342');
INSERT INTO "cases" VALUES(3,'long',2,3,'[1, 0]','','bad75d8f3cd0d5ed9bbfe391','addbebee30d388a98a0faaca','[{"text": "Is warm", "critical": false}]','system: Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.
Rule: "be kind" \ é.


user: Hello','{"messages": [{"role": "system", "content": "Rule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\nRule: \"be kind\" \\ é.\n"}, {"role": "user", "content": "Hello"}], "checks": [{"contains": "bye"}]}','bad75d8f3cd0d5ed9bbfe391');
INSERT INTO "cases" VALUES(3,'down',3,1,'[0, 1]','','848e2ec93ad9084bb2983abc','1a30297716a069a3f4cd4fc7','[{"text": "Is right", "critical": false}]','Think','{}','848e2ec93ad9084bb2983abc');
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
INSERT INTO "models" VALUES(1,0,'a','a','http://127.0.0.1:33971/v1',4,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(1,1,'b','b','http://127.0.0.1:33971/v1',4,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(2,0,'a','a','http://127.0.0.1:33971/v1',4,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(2,1,'b','b','http://127.0.0.1:33971/v1',4,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(3,0,'a','a','http://127.0.0.1:33971/v1',4,'{"name": "a", "model": "a", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
INSERT INTO "models" VALUES(3,1,'b','b','http://127.0.0.1:33971/v1',4,'{"name": "b", "model": "b", "base_url": "http://127.0.0.1:33971/v1", "api_key_env": "", "preset": "", "api": "", "headers": {}, "command": [], "scripts_id": "", "system": "", "params": {}, "price": null, "concurrency": 4, "rpm": null, "timeout": 300.0, "variant": "", "variant_templates": {}}');
CREATE TABLE notes (
    words text not null,
    grader text not null,
    note text not null,
    at real not null,
    primary key (words, grader)
);
CREATE TABLE queue (
    run_id integer not null references runs,
    repeat integer not null,
    rank integer not null,
    model text not null,
    item text not null,
    words text not null,
    primary key (run_id, repeat, rank, model, item)
) without rowid;
INSERT INTO "queue" VALUES(1,1,3,'a','Is warm','3b36ab88c576bf347315b9c6');
INSERT INTO "queue" VALUES(1,1,0,'a','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(1,1,0,'b','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(1,1,3,'b','Is warm','748178ad789692bc550f8a1b');
INSERT INTO "queue" VALUES(1,1,1,'a','Is right','e0c2d8c0c4251c8bad955ab3');
INSERT INTO "queue" VALUES(2,1,3,'a','Is warm','3b36ab88c576bf347315b9c6');
INSERT INTO "queue" VALUES(2,1,0,'a','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(2,1,0,'b','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(2,1,3,'b','Is warm','748178ad789692bc550f8a1b');
INSERT INTO "queue" VALUES(2,1,1,'a','Is right','e0c2d8c0c4251c8bad955ab3');
INSERT INTO "queue" VALUES(3,1,3,'a','Is warm','3b36ab88c576bf347315b9c6');
INSERT INTO "queue" VALUES(3,1,0,'a','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(3,1,0,'b','Overall quality','63da6f4c89d8a69923aaf986');
INSERT INTO "queue" VALUES(3,1,3,'b','Is warm','748178ad789692bc550f8a1b');
INSERT INTO "queue" VALUES(3,1,1,'a','Is right','e0c2d8c0c4251c8bad955ab3');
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
INSERT INTO "repairs" VALUES(1,'json','b',1,1,1.08054299926152452826e-03,1.00514099904103204607e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
INSERT INTO "repairs" VALUES(1,'json','a',1,1,1.14267579992883838713e-02,1.13499350009078625589e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
INSERT INTO "repairs" VALUES(2,'json','a',1,1,1.14267579992883838713e-02,1.13499350009078625589e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
INSERT INTO "repairs" VALUES(2,'json','b',1,1,1.08054299926152452826e-03,1.00514099904103204607e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
INSERT INTO "repairs" VALUES(3,'json','a',1,1,1.14267579992883838713e-02,1.13499350009078625589e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
INSERT INTO "repairs" VALUES(3,'json','b',1,1,1.08054299926152452826e-03,1.00514099904103204607e-03,10,5,NULL,'stop',0,NULL,NULL,'[]','','{"name": "Ann"}');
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
INSERT INTO "replies" VALUES(1,'tool','a',1,'63da6f4c89d8a69923aaf986','e4a524f8958ea8d0506140a8',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.26260640008695190772e-02,1.24847490005777217447e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(1,'long','b',1,'748178ad789692bc550f8a1b','59df9a38f3a66174faacf05f',NULL,'pass',NULL,1.0,NULL,NULL,NULL,NULL,NULL,1.24908599991613300517e-02,1.23899409991281572729e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": true, "score": 1.0}]','[]','','b says hello');
INSERT INTO "replies" VALUES(1,'down','a',1,'e0c2d8c0c4251c8bad955ab3','84d37536afa9fc67681ff0ab',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.9577484999899752438e-02,1.95017730002291500568e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'json','a',1,'9138a808b64be33c06358bb0','f5e1f936a838ba70431b26dd',NULL,'fail','prose',0.0,0,0,NULL,NULL,0,2.004591199874994345e-02,1.9974417999037541449e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(1,'down','b',1,'29071bbd60474443528f1ce5','acbd3404cc010b203810c1fc',NULL,'error','bad_request',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'HTTP 400: no','bad_request','[]','[]','','');
INSERT INTO "replies" VALUES(1,'json','b',1,'9138a808b64be33c06358bb0','dc7c92b482f61d069f26af1a',NULL,'fail','prose',0.0,0,0,NULL,NULL,0,2.03406340006040409207e-02,2.02719950011669425293e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(1,'long','a',1,'3b36ab88c576bf347315b9c6','0b5543f86229e00eedeee925',NULL,'pass',NULL,1.0,NULL,NULL,NULL,NULL,NULL,2.10206459996697958558e-02,2.09481499987305141985e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": true, "score": 1.0}]','[]','','a says hello');
INSERT INTO "replies" VALUES(1,'tool','b',1,'63da6f4c89d8a69923aaf986','95213cde464037b55d5abed5',NULL,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.13609530001122038811e-02,2.12559160008822800591e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(2,'tool','a',1,'63da6f4c89d8a69923aaf986','e4a524f8958ea8d0506140a8',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.26260640008695190772e-02,1.24847490005777217447e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(2,'down','a',1,'e0c2d8c0c4251c8bad955ab3','84d37536afa9fc67681ff0ab',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.9577484999899752438e-02,1.95017730002291500568e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(2,'json','a',1,'9138a808b64be33c06358bb0','f5e1f936a838ba70431b26dd',1,'fail','prose',0.0,0,0,NULL,NULL,0,2.004591199874994345e-02,1.9974417999037541449e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(2,'long','a',1,'3b36ab88c576bf347315b9c6','0b5543f86229e00eedeee925',1,'pass',NULL,1.0,NULL,NULL,NULL,NULL,NULL,2.10206459996697958558e-02,2.09481499987305141985e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": true, "score": 1.0}]','[]','','a says hello');
INSERT INTO "replies" VALUES(2,'tool','b',1,'63da6f4c89d8a69923aaf986','95213cde464037b55d5abed5',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.13609530001122038811e-02,2.12559160008822800591e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(2,'json','b',1,'9138a808b64be33c06358bb0','dc7c92b482f61d069f26af1a',1,'fail','prose',0.0,0,0,NULL,NULL,0,2.03406340006040409207e-02,2.02719950011669425293e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(2,'long','b',1,'748178ad789692bc550f8a1b','59df9a38f3a66174faacf05f',1,'pass',NULL,1.0,NULL,NULL,NULL,NULL,NULL,1.24908599991613300517e-02,1.23899409991281572729e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": true, "score": 1.0}]','[]','','b says hello');
INSERT INTO "replies" VALUES(2,'down','b',1,'29071bbd60474443528f1ce5','acbd3404cc010b203810c1fc',NULL,'error','bad_request',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'HTTP 400: no','bad_request','[]','[]','','');
INSERT INTO "replies" VALUES(3,'tool','a',1,'63da6f4c89d8a69923aaf986','e4a524f8958ea8d0506140a8',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.26260640008695190772e-02,1.24847490005777217447e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(3,'down','a',1,'e0c2d8c0c4251c8bad955ab3','84d37536afa9fc67681ff0ab',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1.9577484999899752438e-02,1.95017730002291500568e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[]','','a says hello');
INSERT INTO "replies" VALUES(3,'json','a',1,'9138a808b64be33c06358bb0','f5e1f936a838ba70431b26dd',1,'fail','prose',0.0,0,0,NULL,NULL,0,2.004591199874994345e-02,1.9974417999037541449e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(3,'long','a',1,'3b36ab88c576bf347315b9c6','0b5543f86229e00eedeee925',1,'fail','contains',0.0,NULL,NULL,NULL,NULL,NULL,2.10206459996697958558e-02,2.09481499987305141985e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": false, "score": 0.0, "cause": "contains", "detail": "\"bye\" is not in the reply"}]','[]','','a says hello');
INSERT INTO "replies" VALUES(3,'tool','b',1,'63da6f4c89d8a69923aaf986','95213cde464037b55d5abed5',1,'unchecked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2.13609530001122038811e-02,2.12559160008822800591e-02,10,5,NULL,'stop',0,NULL,NULL,'[]','[{"name": "look", "arguments": "{}"}]','hm','');
INSERT INTO "replies" VALUES(3,'json','b',1,'9138a808b64be33c06358bb0','dc7c92b482f61d069f26af1a',1,'fail','prose',0.0,0,0,NULL,NULL,0,2.03406340006040409207e-02,2.02719950011669425293e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "json", "passed": false, "score": 0.0, "cause": "prose", "detail": "text instead of JSON", "span": [0, 3]}]','[]','','Ann');
INSERT INTO "replies" VALUES(3,'long','b',1,'748178ad789692bc550f8a1b','59df9a38f3a66174faacf05f',1,'fail','contains',0.0,NULL,NULL,NULL,NULL,NULL,1.24908599991613300517e-02,1.23899409991281572729e-02,10,5,NULL,'stop',0,NULL,NULL,'[{"check": "contains", "passed": false, "score": 0.0, "cause": "contains", "detail": "\"bye\" is not in the reply"}]','[]','','b says hello');
INSERT INTO "replies" VALUES(3,'down','b',1,'29071bbd60474443528f1ce5','acbd3404cc010b203810c1fc',NULL,'error','bad_request',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'HTTP 400: no','bad_request','[]','[]','','');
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
INSERT INTO "runs" VALUES(1,'desk','run','/tmp/desk/desk.yaml','2027-01-07 12:52:01',1022169831,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": [], "base_url": "", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','',NULL);
INSERT INTO "runs" VALUES(2,'desk','run','/tmp/desk/desk.yaml','2027-01-07 12:52:04',1022169831,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": [], "base_url": "", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','',NULL);
INSERT INTO "runs" VALUES(3,'desk','run','/tmp/desk/desk.yaml','2027-01-07 12:52:06',1022169831,'{"repeats": 1, "margin": 0.05, "scale": ["fails", "partly", "meets"], "gate": {"improved": 0.1, "drift": 0.1, "regression": 0.2, "min_score": {}, "must_pass": [], "judge": "", "regression_is_set": false}, "defaults": {}, "origin": "", "embeddings": {}}','{"models": [], "base_url": "", "api": "", "env_model": "", "env_base_url": "", "repeats": null, "concurrency": null, "timeout": null, "system": "", "params": {}, "repair": false, "cases": [], "variants": [], "imported_files": [], "consent_marks": [], "graded_versions": {}}','',NULL);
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
