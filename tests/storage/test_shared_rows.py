"""Long text is stored once, and runs share their cases and replies."""

import json
import tracemalloc
from dataclasses import fields
from pathlib import Path

import pytest

from tests.conftest import build_cases
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message, ToolCall
from tui_eval.domain.reply import Outcome, Reply, Status
from tui_eval.domain.suite import Model, RunOptions, Suite
from tui_eval.domain.transcript import Transcript
from tui_eval.runner.planner import plan_run, start_run
from tui_eval.runner.routed_suite import load_routed_suite
from tui_eval.storage import replies, runs, stored_cases
from tui_eval.storage.database import open_store

CASE_COUNT = 200
# 200 bytes for each case, as with 200 KB over 1,000 cases.
LONG_PROMPT = "".join(f'Rule {number:04}: say "please".\n' for number in range(1600)).strip()
SHARED_TABLES = ("texts", "run_texts", "case_versions", "reply_versions", "steps")
FILE = "file://prompt.md"
SUITES = {
    "default": {"cases": build_cases(CASE_COUNT), "defaults": {"system": FILE}},
    "own message": {"cases": build_cases(CASE_COUNT, system=FILE)},
    "variant": {"cases": build_cases(CASE_COUNT), "variants": {"long": {"system": FILE}}},
    "rendered variant": {
        "cases": build_cases(CASE_COUNT),
        "defaults": {"system": FILE},
        "variants": {"terse": {"system": "{{ system }} Be brief."}},
    },
    "model": {"cases": build_cases(CASE_COUNT), "models": [{"name": "a", "system": FILE}]},
    "template": {"cases": [{"id": "t", "dataset": "rows.csv", "prompt": "file://template.md"}]},
}


def write_prompt_files(prompt):
    Path("prompt.md").write_text(prompt)
    Path("template.md").write_text(f"{prompt}\nQuestion: {{{{ q }}}}\n{prompt[:2000]}")
    Path("rows.csv").write_text("q\n" + "".join(f"why {row}\n" for row in range(CASE_COUNT)))


def measure_size(user, db="tui-eval.db"):
    """Return the bytes in use. Pages that are not full would dominate a small database."""
    [(size,)] = user.run_sql(
        "select sum(pgsize - unused) from dbstat where name != 'sqlite_schema'", db
    )
    return size


def count_shared_rows(user):
    return {table: user.run_sql(f"select count(*) from {table}") for table in SHARED_TABLES}


def store_cases(stored_cases):
    suite = Suite(name="s", cases=tuple(stored_cases), models=(Model(name="a"),))
    with open_store(Path("tui-eval.db"), create=True) as store:
        return start_run(store, plan_run(suite, seed=1), RunOptions())


@pytest.mark.parametrize("location", SUITES)
def test_a_long_prompt_adds_at_most_half_to_the_database(user, location):
    sizes = []
    for db, prompt in (("short.db", "Be kind."), ("long.db", LONG_PROMPT)):
        write_prompt_files(prompt)
        user("run", user.write_suite(**{"models": "a", **SUITES[location]}), "--db", db)
        sizes.append(measure_size(user, db))
    assert sizes[1] <= 1.5 * sizes[0]


@pytest.mark.parametrize("location", ["default", "own message", "variant", "rendered variant"])
def test_cases_share_a_long_prompt_in_memory(user, location):
    write_prompt_files(LONG_PROMPT)
    path = Path(user.write_suite(**SUITES[location]))
    # The first call imports modules.
    load_routed_suite(path, RunOptions(), must_route=True)
    with open_store(Path("tui-eval.db"), create=True) as store:
        tracemalloc.start()
        try:
            suite = load_routed_suite(path, RunOptions(), must_route=True).suite
            run = start_run(store, plan_run(suite, seed=1), RunOptions())
            stored = runs.build_stored_suite(store, run)
            retained_bytes, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert retained_bytes < CASE_COUNT * len(LONG_PROMPT) / 3
    assert stored.models == suite.models and stored.settings == suite.settings


def test_reuse_without_calls_adds_under_a_third(user):
    suite = build_cases(CASE_COUNT, rubric=["Is kind", "Is right"])
    user.run(suite)
    size = measure_size(user)
    row_counts = count_shared_rows(user)
    user.run(suite, "--reuse", 1)
    assert measure_size(user) < size * 4 / 3
    assert count_shared_rows(user) == row_counts


def test_a_changed_check_shares_the_transcript_and_leaves_the_earlier_run(user):
    user.run(build_cases(1, checks=[{"contains": "hello"}]), models="a")
    user.run(build_cases(1, checks=[{"contains": "bye"}]), "--reuse", 1, models="a")
    assert user.run_sql("select run_id, status from replies") == [(1, "pass"), (2, "fail")]
    assert user.run_sql("select count(*) from steps") == [(1,)]


def test_deleting_a_run_frees_only_the_rows_that_no_other_run_refers_to(user):
    shared = build_cases(2, system=LONG_PROMPT)
    user.run([*shared, {"id": "own", "prompt": "secret " * 200}])
    user.run(shared, "--reuse", 1)
    expected = user.export_replies(2)
    store = user.open_store()
    runs.delete_run(store, runs.get_run(store, 1))
    assert user.export_replies(2) == expected
    assert [count for [(count,)] in count_shared_rows(user).values()] == [1, 1, 2, 4, 4]
    runs.delete_run(store, runs.get_run(store, 2))
    assert count_shared_rows(user) == {table: [(0,)] for table in SHARED_TABLES}


def test_a_copy_has_no_text_of_other_runs(user):
    user.server.script = lambda request: request.prompt[-6:]
    kept = {"id": "kept", "prompt": f"{LONG_PROMPT} public"}
    user.run([{"id": "dropped", "prompt": f"{LONG_PROMPT} secret"}, kept])
    user.run([kept], "--reuse", 1)
    user("export", "-o", "copy.db")
    assert b"secret" not in Path("copy.db").read_bytes()
    assert user.export_replies("--db", "copy.db") == user.export_replies()


@pytest.mark.parametrize(
    "text",
    ["short", LONG_PROMPT, "\ufdd0" + "0" * 24, '\ufdd1"\\' * 600, "é\n\\" * 100, "a\0b"],
    ids=["short", "long", "reference", "markers", "shared", "NUL"],
)
def test_every_field_of_a_case_round_trips_and_shows_in_the_view(user, text):
    values = {
        "tools": [{"name": text}],
        "tool_handlers": {"find": {"results": [{"result": text}]}},
        "has_attached_files": True,
        "max_steps": 3,
        "metadata": {"language": text},
        "turns": [text],
        "labels": [text, "other"],
        "simulated_user": {"instructions": text},
        "expected": [text, 1, {text: LONG_PROMPT}],
        "reference": text,
        "schema": {"description": text},
        "schema_files": {"a.json": {"title": text}},
        "checks": [{"contains": text}],
        "repair": True,
        "params": {"stop": text},
        "default_system": text,
        "variants": {"v": {"system": f"{text}!"}},
    }
    column_fields = {"id", "messages", "group", "rubric"}
    names = {field.name for field in fields(Case) if not field.name.startswith("known_")}
    assert names == column_fields | values.keys()
    messages = [Message.from_text("system", text), Message.from_text("user", f"{text}?")]
    originals = [Case(id="a", messages=messages, **values), Case(id="b", messages=messages[1:])]
    run = store_cases(originals)

    for original, stored in zip(
        originals, stored_cases.iter_cases(user.open_store(), run.id), strict=True
    ):
        assert all(getattr(stored, name) == getattr(original, name) for name in names)
    (prompt, definition), plain = user.run_sql(
        "select prompt, definition from cases order by position"
    )
    assert (prompt, plain) == (originals[0].prompt, (originals[1].prompt, "{}"))
    assert json.loads(definition) == values | {"messages": [each.fields for each in messages]}


def test_a_step_keeps_its_call_ids_and_raw_items_out_of_the_views(user):
    run = store_cases([Case(id="c", messages=[Message.from_text("user", "Hi")])])
    completion = Completion(tool_calls=[ToolCall("f", "{}", "call_1")], raw_items=[{"type": "x"}])
    reply = Reply(
        case="c",
        model="a",
        repeat=1,
        reply_hash="hash",
        transcript=Transcript.from_completion(completion),
        outcome=Outcome(status=Status.UNCHECKED),
    )
    replies.save_replies(user.open_store(), run.id, [reply])
    [stored] = replies.iter_replies(user.open_store(), run.id)
    assert stored.completion == completion and stored.completion.tool_calls[0].id == "call_1"
    assert "call_1" not in str(user.run_sql("select * from replies"))


def test_view_keeps_text_after_nul_in_a_prompt_with_a_shared_prefix(user):
    prompts = [f"{LONG_PROMPT}{tail}" for tail in ("a", "\0tail")]
    store_cases([Case(id=p[-1], messages=[Message.from_text("user", p)]) for p in prompts])
    assert user.run_sql("select prompt from cases order by position") == [(p,) for p in prompts]


def test_loading_a_case_by_rank_does_not_scan_the_run(user):
    cases = [Case(id=f"c{n}", messages=[Message.from_text("user", "q")]) for n in range(1000)]
    run = store_cases(cases)
    store = user.open_store()
    steps = []
    with store.begin_snapshot() as connection:
        connection.set_progress_handler(lambda: steps.append(1), 1)
        case, placement = stored_cases.load_placed_case(store, run.id, 999)
    assert (case.id, placement.rank) == ("c999", 999)
    assert len(steps) < len(cases)
