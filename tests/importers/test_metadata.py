"""The metadata of imported cases, and its round trip through an export."""

import json
from pathlib import Path

import pytest

from tests.conftest import build_row


def list_metadata(user):
    return [reply["metadata"] for reply in user.export_replies()]


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
def test_metadata_survives_the_round_trip_and_changes_no_hash(user, name):
    metadata = {"Language": "de", "tags": ["a", 1], "tier": None, "text": "=é" * 2000}
    user.import_rows([build_row("c", "a"), build_row("c", "b")])
    without_metadata = user.export_replies()
    user.import_rows([build_row("c", model, metadata=metadata) for model in "ab"])
    user("export", "--replies", "-o", name)
    user("import", name, "--new-run")
    for old, new in zip(without_metadata, user.export_replies(), strict=True):
        assert (old["metadata"], new["metadata"]) == (None, metadata)
        for column in ("input_id", "context_id", "checks_id", "fingerprint"):
            assert new[column] == old[column]


def test_a_markdown_table_of_replies_has_the_metadata(user):
    user.import_rows([build_row("c", "a", language="de")])
    assert '| {"language": "de"} |' in user("export", "--replies", "--format", "md").stdout


def test_a_suite_keeps_its_own_metadata(user):
    suite = user.write_suite([{"id": "c", "prompt": "p", "metadata": {"language": "en"}}])
    rows = [{"case": "c", "model": "a", "output": "x", "language": "de", "tier": 1}]
    assert "left out language" in user.import_rows(rows, "--suite", suite).stderr
    assert list_metadata(user) == [{"language": "en", "tier": 1}]


def test_an_export_without_the_column_is_imported_and_counts_as_unchanged(user):
    user.import_rows([build_row("c", "a", grade=2, language="de")])
    [row] = user.export_replies()
    del row["metadata"]
    assert "Joined 0 new grades" in user.import_rows([row], name="old.jsonl").stderr
    user("export", "--replies", "-o", "old.jsonl")


def test_a_column_that_differs_within_any_case_is_removed_from_every_case(user):
    rows = [
        build_row("c", "a", language="de", score=1, metadata={"tier": 1, "seed": 1}),
        build_row("c", "b", language="de", score=1, metadata={"tier": 1, "seed": 1}),
        build_row("d", "a", language="en", score=1, cache="hit", metadata={"seed": 1}),
        build_row("d", "b", language="en", score=0, metadata={"seed": 2}),
    ]
    stderr = user.import_rows(rows).stderr
    assert list_metadata(user) == [{"language": "de", "tier": 1}] * 2 + [{"language": "en"}] * 2
    assert "Kept as metadata: language." in stderr
    assert "left out score, cache, seed: the value differs between the rows" in stderr


def test_a_column_that_identifies_a_model_is_left_out(user):
    rows = [
        build_row("c", "a", language="de", vendor="x"),
        build_row("c", "b", language="de", vendor="x"),
        build_row("d", "c", language="de", vendor="y"),
    ]
    assert "left out vendor: too few values occur with every" in user.import_rows(rows).stderr
    assert list_metadata(user) == [{"language": "de"}] * 3


def test_one_shared_value_does_not_keep_a_column_that_identifies_a_model(user):
    hosts = {"a": ["east", "east", "unknown"], "b": ["west", "west", "unknown"]}
    rows = [
        build_row(f"{model}{index}", model, host=host, language=["de", "en", model * 2][index])
        for model in hosts
        for index, host in enumerate(hosts[model])
    ]
    stderr = user.import_rows(rows).stderr
    assert "left out host: too few values occur with every model" in stderr
    assert all(metadata.keys() == {"language"} for metadata in list_metadata(user))


def test_a_column_is_kept_if_one_model_answered_only_some_cases(user):
    rows = [build_row(f"c{index}", "a", topic=f"t{index // 2}") for index in range(6)]
    user.import_rows([*rows, build_row("c0", "b", topic="t0")])
    assert all("topic" in metadata for metadata in list_metadata(user))


@pytest.mark.parametrize(
    ("value", "is_kept"),
    [("LARGE", False), ("large_prod", False), ("b", False), ("larger", True), ("plan b", True)],
)
def test_a_column_that_names_a_model_is_left_out(user, value, is_kept):
    rows = [build_row("c", model, winner=value) for model in ("vendor/large", "b")]
    stderr = user.import_rows(rows).stderr
    assert list_metadata(user) == [{"winner": value} if is_kept else None] * 2
    assert ("left out winner: a value names a model" in stderr) != is_kept


def test_a_column_that_copies_a_reply_is_left_out_but_a_label_is_kept(user):
    rows = ["prompt,A,B,better,label", "p,yes,no,yes,yes", "q,no,yes,yes,none", "r,no,no,,no"]
    Path("wide.csv").write_text("\n".join(rows))
    stderr = user("import", "wide.csv", "--wide", "A", "--wide", "B").stderr
    assert "left out better: the value is usually one of the case's replies" in stderr
    assert all(metadata.keys() == {"label"} for metadata in list_metadata(user))


def test_an_export_keeps_its_metadata_if_a_model_lacks_replies(user):
    rows = [build_row(case, model, metadata={"source": case}) for case in "cd" for model in "ab"]
    user.import_rows(rows)
    first, *_, last = user.export_replies()
    user.import_rows([first, last])
    assert list_metadata(user) == [{"source": "c"}, {"source": "d"}]


def test_long_values_and_columns_over_the_limit_are_left_out(user):
    columns = {f"x{index}": index for index in range(40)}
    rows = [build_row("c", "a", text="short", **columns), build_row("d", "a", text="x" * 201)]
    stderr = user.import_rows(rows).stderr
    assert list_metadata(user) == [{f"x{index}": index for index in range(19)}, None]
    assert "left out text: a value has over 200 characters" in stderr
    assert "the limit is 20 columns" in stderr


def test_mapped_metadata_replaces_the_other_columns(user):
    row = build_row("c", "a", language="de", extra={"tier": 1})
    Path("rows.jsonl").write_text(json.dumps(row))
    stderr = user("import", "rows.jsonl", "--map", "metadata=extra").stderr
    assert list_metadata(user) == [{"tier": 1}]
    assert "ignored the columns language" in stderr
