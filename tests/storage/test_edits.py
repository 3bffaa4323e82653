"""Which stored replies an edit shares, and which runs it can replace."""

from tests.conftest import build_cases
from tui_eval.services.edit import apply_edit, plan_edit
from tui_eval.storage import edits, runs


def plan_next_edit(user, edited_cases, **suite_fields):
    user.write_suite(edited_cases, **suite_fields)
    store = user.open_store()
    run = runs.get_run(store)
    return plan_edit(store, run, options=run.options)


def test_only_the_changed_cases_are_planned(user):
    first, second, third = build_cases(3, rubric=["Kind"])
    user.run([first, second, third])
    edited_cases = [first, second | {"rubric": ["Warm"]}, third | {"prompt": "other"}]
    revision = plan_next_edit(user, edited_cases)
    assert revision.shared_cases.keys() == {"c1", "c2"}
    assert [job.case.id for job in revision.plan.iter_jobs()] == ["c3", "c3"]
    assert revision.kept_reply_count == 4


def test_a_duplicate_of_a_shared_case_needs_its_own_calls(user):
    [case] = build_cases(1)
    user.run([case])
    apply_edit(user.open_store(), plan_next_edit(user, [case], margin=0.2), first_case="")
    revision = plan_next_edit(user, [case, case | {"id": "duplicate"}])
    assert [job.case.id for job in revision.new_calls] == ["duplicate", "duplicate"]


def test_shared_replies_enter_and_leave_the_queue_with_their_rubric(user):
    first, second = build_cases(2, checks=[{"contains": "hello"}])
    user.run([first | {"rubric": ["Kind"]}, second], models="a")
    revision = plan_next_edit(user, [first, second | {"rubric": ["Kind"]}], models="a")
    apply_edit(user.open_store(), revision, first_case="")
    queued = user.run_sql(
        "select run_id, case_id from queue join cases using (run_id, rank) order by 1"
    )
    assert queued == [(1, "c1"), (2, "c2")]


def test_a_run_whose_replies_were_only_repriced_is_redundant(user):
    user.run(build_cases(1), models="a")
    for price in (1, 2):
        models = [{"name": "a", "price": {"input": price, "output": price}}]
        apply_edit(
            user.open_store(), plan_next_edit(user, build_cases(1), models=models), first_case=""
        )
    assert len(set(user.run_sql("select cost_usd from replies"))) == 3
    assert edits.is_redundant(user.open_store(), old_id=2, new_id=3)


def test_a_join_of_the_documented_views_scans_only_one_table(user):
    user.run(build_cases(1))
    plan = user.run_sql("explain query plan select * from grades join replies using (words)")
    assert str(plan).count("SCAN") == 1
