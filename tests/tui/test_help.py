"""The help's first page fits one screen, and its second lists every key."""

import pytest

from tests.conftest import build_row
from tests.screens import Window

VIEW_KEYS = ["R", "G", "F", "D", "H", "U", "O", "V", "Hc"]


@pytest.fixture
def two_runs(user):
    for output in ("old", "new"):
        user.import_rows([build_row("c", model, output, status="fail") for model in "ab"])


@pytest.mark.parametrize("keys", VIEW_KEYS)
def test_the_first_page_shows_every_common_key_at_80x24(two_runs, keys):
    with Window(size=(80, 24)) as window:
        window.press(*keys)
        bindings = window.router.list_bindings()
        text = window.press("?")
        assert window.layout.boxes[0].panel.page.compute_window().is_complete
    for binding in bindings:
        if binding.keys and not binding.is_secondary:
            names = filter(None, [binding.summary, binding.title])
            assert any(name[:15] in text for name in names)


def test_the_second_page_lists_every_key(two_runs):
    with Window(size=(100, 100)) as window:
        bindings = [binding for binding in window.router.list_bindings() if binding.keys]
        assert "pin this pane" not in window.press("?")
        text = window.press("a")
        for binding in bindings:
            assert f"{binding.keys_label:13}{binding.title}" in text
        assert "Help · common keys" in window.press("a")


def test_a_narrow_window_has_one_column_that_scrolls(two_runs):
    with Window(size=(50, 24)) as window:
        assert "quit; " not in window.press("?")
        assert "quit; " in window.press("space", "space")
