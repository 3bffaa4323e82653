"""Metadata in the app: the Decision view's slices, the Failures filter, and a case's metadata."""

from pathlib import Path

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tui_eval.reports.failures import Failure


def import_run(user, *, ungraded_ranks=()):
    """Model a fails the 8 German cases, and b the 12 English ones."""
    rows = []
    for rank in range(20):
        language = "de" if rank < 8 else "en"
        metadata = {"language": language, "user": {"plan": "pro" if rank % 2 else "free"}}
        for model, weak_language in (("a", "de"), ("b", "en")):
            fields = {"grade": 0 if language == weak_language else 2, "grader": "me"}
            if rank in ungraded_ranks:
                fields["grader"] = "ann"
            rows.append(build_row(f"c{rank}", model, order=rank, metadata=metadata, **fields))
    user.import_rows(rows)


def list_replies(window):
    rows = window.router.view._failures.rows
    return [(row.case.id, row.result.model) for row in rows if isinstance(row, Failure)]


def find_row(window, label):
    rows = [line.strip("│ ").split() for line in window.text.splitlines()]
    return next(row[1:] for row in rows if row[:1] == [label])


def test_a_cell_of_a_slice_opens_its_replies(user):
    import_run(user)
    with Window(view="Decision") as window:
        assert "The ranking reverses on language = de" in window.press("f", *"lang", "enter")
        assert find_row(window, "de") == ["8", "0.00", "1.00"]
        assert "replies: a · language = de" in window.press("j", "l")
        window.press("enter")
        assert list_replies(window) == [(f"c{rank}", "a") for rank in range(8)]
        assert "Score by language" in window.press("escape")
        assert "Score by language" not in window.press("escape")
        assert "no significant reversal" in window.press("f", *"plan", "enter")


def test_an_export_includes_the_displayed_field(user):
    import_run(user)
    with Window(view="Decision") as window:
        window.press("f", *"plan", "enter", "e")
    [path] = Path().glob("*.md")
    assert "## Score by user.plan" in path.read_text()


def test_a_slice_omits_hidden_cases_and_widens_its_interval(user):
    import_run(user, ungraded_ranks=[0, 1, 2])
    with Window(view="Decision") as window:
        assert "reverses" not in window.press("f", *"lang", "enter")
        assert find_row(window, "de") == ["5", "0.00", "1.00"]
        # The interval for 5 to 8 of 8 cases, and then that of a slice with no hidden case.
        assert "0.24 to 1.00" in window.press("m")
        assert "0.74 to 1.00" in window.text
        assert "reverses" in window.press("M", "r")
        assert find_row(window, "de") == ["8", "0.00", "1.00"]


def test_a_field_has_no_table_while_every_case_is_hidden(user):
    import_run(user, ungraded_ranks=range(20))
    with Window(view="Decision") as window:
        assert "Score by" not in window.press("f", *"lang", "enter")
        assert "Score by language" in window.press("r")


def test_failure_filters_add_up_across_fields(user):
    import_run(user)
    with Window(view="Failures") as window:
        window.press("f", *"language", "space", *"en", "enter")
        assert len(list_replies(window)) == 12
        window.press("f", *"plan", "space", *"pro", "enter")
        window.press("f", *"language", "space", *"de", "enter")
        assert "user.plan = pro · language = de" in window.text
        assert list_replies(window) == [(f"c{rank}", "a") for rank in (1, 3, 5, 7)]
        window.press("escape")
        assert len(list_replies(window)) == 20


def test_the_grader_sees_metadata_only_on_request(user):
    import_run(user, ungraded_ranks=[0])
    with Window() as window:
        assert "language" not in window.text
        assert '"language": "de"' in window.press("@")
        assert "language" not in window.press("@")


@pytest.mark.parametrize(("view", "key"), [("Decision", "f"), ("Failures", "@")])
def test_the_keys_explain_that_there_is_no_metadata(user, view, key):
    user.import_rows([build_row("c1", "a", grade=0, grader="me")])
    with Window(view=view) as window:
        assert "metadata." in window.press(key)
