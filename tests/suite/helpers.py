"""Helpers that write and load a suite and its dataset."""

import json
from pathlib import Path

import pytest

from tests.formats.helpers import format_csv
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.loader import load_suite

# The template for the column that `load_row_case` writes.
X_TEMPLATE = "{{ x }}"
# The first three lines of a suite. Text that a test appends is on line 4.
ONE_CASE = "cases:\n  - id: a\n    prompt: p\n"

both_formats = pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])


def load_suite_text(text, name="suite.yaml", **options):
    """Load a suite from its text, or from its bytes."""
    path = Path(name)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_suite(path, RunOptions(**options)).suite


def load_cases(cases, **suite_fields):
    text = json.dumps({"cases": cases, **suite_fields})
    return load_suite_text(text, name="s.json").cases


def capture_input_error(load, *arguments, **kwargs):
    with pytest.raises(InputError) as error_info:
        load(*arguments, **kwargs)
    return str(error_info.value)


def assert_run_is_rejected(user, text, *, line, message):
    """Assert that the error names the file and `line`, and that nothing is called or stored."""
    Path("bad.yaml").write_text(text)
    flags = ["--base-url", user.server.url]
    if "models" not in text:
        flags += ["-m", "m"]
    error = user.expect_error("run", "bad.yaml", *flags)
    assert f"bad.yaml:{line}: " in error
    assert message in error
    assert not user.server.requests
    assert not Path("tui-eval.db").exists()


def save_dataset(rows, name):
    """Write `rows` to the file `name`. In CSV, a list is written as JSON."""
    if name.endswith(".jsonl"):
        text = "".join(json.dumps(row) + "\n" for row in rows)
    else:
        table = [list(rows[0])]
        for row in rows:
            table.append([_format_cell(value) for value in row.values()])
        text = format_csv(table)
    Path(name).write_text(text, newline="")
    return name


def _format_cell(value):
    return json.dumps(value) if isinstance(value, list) else value


def load_row_case(value, name="d.csv", **fields):
    """Load the case of a one-row dataset whose column x contains `value`."""
    dataset = save_dataset([{"q": "Why?", "x": value}], name)
    [case] = load_cases([{"id": "a", "dataset": dataset, "prompt": "{{ q }}", **fields}])
    return case
