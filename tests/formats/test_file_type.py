"""A file passed to the wrong command is reported with its type and the correct command."""

import gzip
import io
import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import build_row

BINARY = bytes(range(256)) * 4
INSPECT = json.dumps({"status": "success", "eval": {"task": "t", "model": "m"}}, indent=2).encode()
PROMPTFOO = json.dumps({"evalId": "e", "results": {"version": 3}}, indent=2).encode()


def build_archive(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(member, BINARY)
    return buffer.getvalue()


def build_database(*tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for table in tables:
            connection.execute(f"CREATE TABLE [{table}] (name)")
        return connection.serialize()


FILES = {
    "config.yaml": (b"prompts: [hi]\nproviders: [echo]\n", "tui-eval init --from config.yaml"),
    "promptfoo.db": (build_database("__drizzle_migrations", "evals"), "promptfoo's own database"),
    "export.csv": (b"text,[echo] Say {{text}}\nhi,[PASS] hi\n", "promptfoo's CSV export"),
    "logs.db": (build_database("_llm_migrations"), "llm logs"),
    "results.json": (b'{\n"results": {"arc": {"acc,none": 0.5}}}', "lm-evaluation-harness"),
    "rows.parquet": (b"PAR1\x15" + BINARY, "Parquet"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + BINARY, "Save it as .xlsx"),
    "table.numbers": (build_archive("Index/Document.iwa"), "Numbers"),
    "notes.docx": (build_archive("word/document.xml"), "Word"),
    "misnamed.csv": (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n", "a PDF"),
    "rows.jsonl.gz": (gzip.compress(BINARY, mtime=0), "gunzip"),
    "rows.zip": (build_archive("rows.csv"), "unzip rows.zip"),
}


@pytest.mark.parametrize("command", ["import", "validate"])
@pytest.mark.parametrize("name", FILES)
def test_the_error_names_the_type_of_another_tools_file(user, command, name):
    content, message = FILES[name]
    Path(name).write_bytes(content)
    error_output = user.expect_error(command, name)
    assert message in error_output
    assert "UTF-8" not in error_output
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.eval", build_archive("header.json")),
        ("log.json", INSPECT),
        ("results.json", PROMPTFOO),
    ],
    ids=["eval", "json", "promptfoo"],
)
def test_results_passed_as_a_suite_or_dataset_suggest_import(user, name, content):
    Path(name).write_bytes(content)
    suite = user.write_suite([{"id": "rows", "dataset": name, "prompt": "{{ text }}"}])
    assert f"tui-eval import {name}" in user.expect_error("run", name)
    assert f"tui-eval import {name}" in user.expect_error("run", suite)


def test_a_suite_passed_to_import_suggests_run(user):
    suite = user.write_suite([{"id": "c", "prompt": "hi"}])
    assert "tui-eval run suite.yaml" in user.expect_error("import", suite)


def test_rows_that_only_look_like_another_tools_are_imported(user):
    user.import_rows(
        [
            build_row(
                "c",
                "a",
                custom_id="c",
                response={"status_code": 200},
                body={},
                results={"version": 1},
            )
        ]
    )
    assert user.export_replies()[0]["output"] == "a on c"
