"""Warnings for suite content that is valid but probably unintended."""

from pathlib import Path
from unittest.mock import Mock

import chardet
import pytest

from tests.formats.helpers import SENTENCES


def test_expected_json_without_a_json_prompt_gets_a_warning(user):
    suite = user.write_suite([{"id": "a", "prompt": "Who?", "expected": {"name": "x"}}])
    assert "--system" in user("validate", suite).stderr
    assert not user("validate", suite, "--system", "Reply in JSON").stderr


def test_a_template_without_a_dataset_gets_a_warning(user):
    suite = user.write_suite([{"id": "a", "prompt": "Sort {{ text }}"}])
    assert "add a 'dataset'" in user("validate", suite).stderr


@pytest.mark.parametrize("command", ["validate", "run"])
def test_identical_cases_are_named(user, command):
    cases = [
        {"id": "a", "prompt": "same"},
        {"id": "b", "prompt": "same"},
        {"id": "c", "prompt": "same", "system": "Another"},
    ]
    assert "count as one case: (a, b)." in user(command, user.write_suite(cases)).stderr


@pytest.mark.parametrize("command", ["validate", "run"])
def test_every_file_that_is_not_unicode_is_named(user, command):
    japanese = SENTENCES["cp932"] * 10
    Path("d.csv").write_text(f"text\n{japanese}\n", encoding="cp932")
    Path("a.yaml").write_text(f"title: {japanese}\n$ref: b.yaml", encoding="cp932")
    Path("b.yaml").write_text(f"title: {japanese}", encoding="cp932")
    case = {"id": "a", "dataset": "d.csv", "prompt": "{{ text }}", "schema": "a.yaml"}
    suite = Path(user.write_suite([case]))
    suite.write_text(f"# {japanese}\n{suite.read_text()}", encoding="cp932")
    warnings = user(command, suite).stderr
    for name in ("d.csv", "suite.yaml", "a.yaml", "b.yaml"):
        assert f"{name} is not Unicode, and was read as cp932: '注文した" in warnings


def test_each_file_has_its_encoding_detected_once(user, monkeypatch):
    japanese = SENTENCES["cp932"] * 10
    Path("d.csv").write_text(f"text\n{japanese}\n", encoding="cp932")
    Path("system.md").write_text(japanese, encoding="cp932")
    case = {"dataset": "d.csv", "prompt": "{{ text }}", "system": "file://system.md"}
    detect = Mock(wraps=chardet.detect)
    monkeypatch.setattr(chardet, "detect", detect)
    warnings = user("validate", user.write_suite([case])).stderr
    assert warnings.count("was read as cp932") == 2
    assert detect.call_count == 3
