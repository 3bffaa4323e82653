"""Loads that run in the background."""

import threading
import time
import weakref

from tests.conftest import build_row
from tests.screens import Window
from tui_eval.domain.errors import StoreError
from tui_eval.process.tuning import garbage_collection_paused
from tui_eval.reports.load import load_table
from tui_eval.tui.state import run_reports
from tui_eval.tui.state.loader import MAX_SYNC_LOAD_REPLIES, Loader
from tui_eval.tui.view import LOADING


def test_a_load_that_fails_in_the_background_says_so_and_is_tried_again(user, monkeypatch):
    def fail(*_):
        raise StoreError("The disk could not be read.")

    def wait_for(text):
        deadline = time.monotonic() + 30
        while text not in window.press("j"):
            assert time.monotonic() < deadline, window.text

    user.import_rows([build_row("c", "a", status="fail", cause="odd")])
    monkeypatch.setattr("tui_eval.tui.state.loader.MAX_SYNC_LOAD_REPLIES", 0)
    with monkeypatch.context() as broken:
        broken.setattr(run_reports, "load_table", fail)
        window = Window(view="Failures")
        wait_for("The disk could not be read.")
        assert "The disk could not be read." in window.draw()
    with window:
        window.press("F")
        wait_for("1 failure")


def test_a_long_load_lets_a_later_one_go_first(user):
    user.import_rows([build_row("c", "a")])
    loader = Loader(user.open_store())
    is_submitted = threading.Event()
    finished = []

    def long_load(_):
        is_submitted.wait(30)
        loader.run_pending_jobs()
        finished.append("long")

    future = loader.submit(long_load, reply_count=MAX_SYNC_LOAD_REPLIES + 1)
    loader.submit(lambda _: finished.append("later"), reply_count=MAX_SYNC_LOAD_REPLIES + 1)
    loader.run_pending_jobs()
    assert not finished
    is_submitted.set()
    future.result(30)
    assert finished == ["later", "long"]


def test_the_table_of_a_large_run_is_freed_when_another_is_opened(user, monkeypatch):
    def load_and_watch(*arguments):
        table = load_table(*arguments)
        tables.append(weakref.ref(table))
        return table

    tables = []
    user.import_rows([build_row("old", "a", status="fail", cause="odd")])
    user.import_rows([build_row("new", "a", status="fail", cause="odd")])
    monkeypatch.setattr(run_reports, "MAX_SYNC_LOAD_REPLIES", 0)
    monkeypatch.setattr(run_reports, "load_table", load_and_watch)
    with garbage_collection_paused(), Window(view="Decision") as window:
        for key in ("F", "H", "j", "enter"):
            window.press(key)
        assert [table() is None for table in tables] == [True, False]


def test_a_large_decision_is_released_after_a_write_and_keeps_its_cursor(user, monkeypatch):
    def wait_for_decision():
        deadline = time.monotonic() + 30
        while "Enter opens" not in window.draw():
            assert time.monotonic() < deadline, window.text

    user.import_rows([build_row(case, model, status="pass") for case in "cd" for model in "ab"])
    monkeypatch.setattr("tui_eval.tui.state.loader.MAX_SYNC_LOAD_REPLIES", 0)
    monkeypatch.setattr(run_reports, "_MAX_STALE_DECISION_REPLIES", 0)
    with Window(view="Decision") as window:
        state = window.router.state
        wait_for_decision()
        before = window.press("j")

        may_load = threading.Event()
        state.loader.submit(lambda _: may_load.wait(30), reply_count=1)
        state.save_note("odd", reply_hash="of another run", shown="")
        assert LOADING in window.draw()
        may_load.set()
        wait_for_decision()
        assert window.text == before


def test_a_replaced_failure_list_is_freed_without_garbage_collection(user):
    user.import_rows([build_row("c", "a", status="fail", cause="odd")])
    with garbage_collection_paused(), Window(view="Failures") as window:
        window.draw()
        first_list = weakref.ref(window.router.view._failures)
        window.state.save_note("odd", reply_hash="of another run", shown="")
        window.draw()
        window.draw()
        assert first_list() is None
