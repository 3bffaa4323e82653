"""The Notes view: counts, blinding, completing and renaming tags, and proposed groups."""

import json

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tests.terminal import ENTER, LEFT, Terminal
from tui_eval.domain.grade import Note
from tui_eval.storage import grades

RIGHT = "\x1b[C"
NOTES = [
    ("c1", "alpha", "me", "too #Long, and #longer"),
    ("c1", "beta", "ana", "#long #rude"),
    ("c2", "alpha", "me", "#lnog [/ again"),
    ("c2", "beta", "ana", "made up a price"),
    ("c2", "beta", "me", "made up a date"),
]


def save_notes(user, notes=NOTES):
    store = user.open_store()
    rows = user.run_sql("select case_id, model, reply_hash from stored_replies")
    hashes = {(case_id, model): reply_hash for case_id, model, reply_hash in rows}
    for case_id, model, grader, text in notes:
        note = Note(reply_hash=hashes[case_id, model], grader=grader, note=text, at=1)
        grades.save_note(store, note)


def load_texts(user):
    return sorted(text for (text,) in user.run_sql("select note from reply_notes"))


def get_counts(window, label):
    line = next(line for line in window.text.splitlines() if f"{label}  " in line)
    return [int(word) for word in line.split(label)[1].split() if word.isdigit()]


@pytest.fixture
def noted(user):
    user.server.script = lambda request: f"reply {len(request.model)} to {request.prompt}"
    user.run(build_cases(2, rubric=["Kind"]), models=["alpha", "beta"])
    save_notes(user)
    return user


def test_counts_by_model_and_other_notes_are_hidden_until_their_case_is_graded(noted):
    with Window() as window:
        text = window.press("O")
        assert "alpha" not in text.split("case ")[1] and "#rude" not in text and "price" not in text
        assert "2 notes by others" in text
        assert get_counts(window, "#long") == [1, 1, 0, 0]
        assert "alpha" not in window.press("enter") and "Note by me" in window.text
        window.press("escape", "r")
        assert get_counts(window, "#long") == [2, 1, 1]
        assert get_counts(window, "untagged") == [2, 0, 1]
        window.press("escape")
        while window.state.session.screen.case.id != "c1":
            window.press("S")
        window.press("2", "2", "O")
        assert get_counts(window, "#long") == [2, 0, 1, 1]
        assert get_counts(window, "#lnog") == [1, 1, 0, 0]


def test_enter_opens_the_reply_of_the_note_first(noted):
    with Window(view="Run") as window:
        text = window.press("O", "r", *"]]]]", "enter")
        assert "Note by ana on beta" in text
        assert text.index("reply 4 to question 1") < text.index("reply 5 to question 1")
        assert "Replies by tag" in window.press("escape")


def test_tags_are_merged_and_restored(noted):
    original = load_texts(noted)
    with Window(view="Run") as window:
        assert "This changes 2 notes: 1 by" in window.press("O", "r", "]", "L")
        assert "A tag is one word" in window.press(*"a b", "enter")
        text = window.press("escape", "L", *"rude", "enter")
        assert "merged #long into #rude" in text and "1 by you" in text and "1 by ana" in text
        assert "too #rude, and #longer" in load_texts(noted)
        assert get_counts(window, "#rude") == [2, 1, 1]
        window.press("u")
    assert load_texts(noted) == original


def test_renaming_leaves_hidden_notes_and_changes_nothing_after_a_conflict(noted):
    with Window() as window:
        assert "Hidden notes are unchanged" in window.press("O", *"]]L", *"wordy", "enter")
        assert "#long #rude" in load_texts(noted)
        window.press("u", "r", *"[" * 5, "]", "L")
        save_notes(noted, [("c1", "beta", "ana", "edited")])
        before = load_texts(noted)
        assert "no note was changed" in window.press(*"wordy", "enter")
        assert load_texts(noted) == before


def test_only_tab_completes_a_tag(user):
    edits = [
        ("#verbose", "#verbose"),
        ("#ve\t 2", "#verbose 2"),
        ("#ve", "#ve"),
        ("#verb x", "#verb x"),
        (f"#verbo{RIGHT}", "#verbo"),
        ("#ve\t", "#ve"),
        ("a#v\t", "a#v"),
        (f"#verbosx{LEFT}\t", "#verbosx"),
    ]
    user.import_rows([build_row(f"c{index}", "a", order=index) for index in range(len(edits))])
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"n#verbose{ENTER}2nsee #v", "see #verbose")
        terminal.send("\x15")
        terminal.type("".join(f"{keys}{ENTER}2n" for keys, _ in edits[1:])[:-1], "is graded")
    assert [reply["note"] for reply in user.export_replies()] == [note for _, note in edits]


def request_groups(user, window, answer):
    user.server.script = lambda _: answer
    request_count = len(user.server.requests)
    text = window.press("O", "r", "P")
    assert "1 call to critic" in text and "127.0.0.1" in text
    assert len(user.server.requests) == request_count
    window.press("y")
    while window.state.notes.is_grouping:
        window.router.handle_tick()
    return window.draw()


@pytest.fixture
def judged(noted, no_edit_delays):
    noted.server.script = lambda _: '{"grade": 2}'
    noted("judge", "-m", "critic", "--base-url", noted.server.url)
    return noted


def test_proposed_groups_count_only_once_they_are_accepted(judged):
    original = load_texts(judged)
    groups = [{"tag": "Made up", "notes": [1, 2]}, {"tag": "other", "notes": [1]}]
    with Window() as window:
        assert "2 groups proposed" in request_groups(judged, window, json.dumps({"groups": groups}))
        prompt = judged.server.requests[-1].prompt
        assert "made up a price" in prompt and "again" not in prompt
        assert load_texts(judged) == original
        assert "added #made-up in 2 notes" in window.press("]", "y")
        assert "made up a price #made-up" in load_texts(judged)
        assert "#other" not in window.press("x")
        assert "proposed: #made-up" in window.press("u")
    assert load_texts(judged) == original


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("Sure!", "expected JSON"),
        ('{"groups": []}', "found no groups"),
        ('{"groups": [{"tag": "a", "notes": [0]}]}', "from 1 to 2"),
        ('{"groups": [{"tag": "a/b", "notes": [1]}]}', "invalid tag"),
        ('{"groups": [{"tag": "a", "notes": [1]}, 3]}', "expected a group"),
    ],
)
def test_an_unusable_answer_changes_nothing(judged, answer, reason):
    original = load_texts(judged)
    with Window(size=(200, 40)) as window:
        text = request_groups(judged, window, answer)
    assert reason in text and "proposed: #" not in text
    assert load_texts(judged) == original


def test_proposing_groups_needs_a_judge(noted):
    with Window() as window:
        assert "There is no judge to ask" in window.press("O", "P")


def test_models_that_do_not_fit_are_scrolled_to(user):
    models = [f"{letter}-model-with-a-long-name" for letter in "abcd"]
    user.import_rows([build_row("c1", model) for model in models])
    save_notes(user, [("c1", models[0], "me", "#a-long-failure-mode")])
    with Window(size=(80, 24)) as window:
        text = window.press("O", "r")
        assert "1 of 4 models" in text and models[3] not in text
        assert get_counts(window, "#a-long-failure-mode") == [1, 1]
        assert models[3] in window.press(*["right"] * 5)
        assert get_counts(window, "#a-long-failure-mode") == [1, 0]


def test_the_judge_of_the_suite_proposes_groups_before_it_has_graded(user, no_edit_delays):
    judge = {"model": {"name": "critic", "base_url": user.server.url}}
    user.run(build_cases(1, rubric=["Kind"]), judge=judge)
    save_notes(user, [("c1", "a", "me", "made up a date")])
    with Window() as window:
        text = request_groups(user, window, '{"groups": [{"tag": "invented", "notes": [1]}]}')
    assert "proposed: #invented" in text
