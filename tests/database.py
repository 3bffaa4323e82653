"""Connect to a database as a user's SQLite tool does, but with writable views.

Tests change stored values to set up states that are hard to reach through a command.
"""

import sqlite3

_REPLY_KEY = """(run_id, case_id, model, repeat)
    = (old.run_id, old.case_id, old.model, old.repeat)"""
_TRANSCRIPT_ID = f"(select transcript_id from stored_replies where {_REPLY_KEY})"

_TRIGGERS = f"""
create temp trigger delete_reply instead of delete on main.replies begin
    delete from run_replies where {_REPLY_KEY};
end;
create temp trigger update_reply instead of update on main.replies begin
    update reply_versions
    set status = new.status, cause = new.cause, check_score = new.check_score,
        latency_s = new.latency_s, ttft_s = new.ttft_s
    where id = (select version_id from run_replies where {_REPLY_KEY});
    update steps
    set latency_s = new.latency_s, ttft_s = new.ttft_s, retry_s = new.retry_s, error = new.error,
        error_cause = new.error_cause
    where transcript_id = {_TRANSCRIPT_ID} and kind = 'model';
    update run_replies
    set is_lost = new.status = 'error' or new.cause is 'check_crashed'
    where {_REPLY_KEY};
end;
create temp trigger update_repair instead of update on main.repairs begin
    update steps set passed = new.passed where transcript_id = {_TRANSCRIPT_ID} and kind = 'repair';
end;
create temp trigger delete_grade instead of delete on main.grades begin
    delete from latest_grades
    where (reply_hash, item, grader, kind) = (old.words, old.item, old.grader, old.kind);
end;
"""


def connect(path, query):
    """Open `path`, and make its views writable if `query` updates or deletes."""
    connection = sqlite3.connect(path)
    if query.lstrip().startswith(("update", "delete")):
        connection.executescript(_TRIGGERS)
    return connection
