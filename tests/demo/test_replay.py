"""The demo runs on its recordings alone."""

from pathlib import Path


def test_the_demo_replays_every_recording_into_a_temporary_database(user, monkeypatch, tmp_path):
    monkeypatch.setenv("TUI_EVAL_DB", "mine.db")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = user("demo")
    assert "195 of 195 replies saved" in result.stderr and "recordings" in result.stdout
    assert not list(Path().glob("*.db"))
    [db] = Path().glob("*/demo.db")
    assert user.grade_all(lambda *_: 2, db=db) == 41
    assert user.export_table("--db", db)["decision"]["graded"] == 90
