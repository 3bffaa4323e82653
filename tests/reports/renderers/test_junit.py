"""JUnit XML."""

from xml.etree import ElementTree

from tests.conftest import build_row


def test_junit_is_valid_xml_and_counts_each_result_type(varied_user):
    varied_user.run_sql("delete from grades where item = 'Good'")
    varied_user.run_sql("update replies set status = 'fail', cause = 'x' where case_id = '-text'")
    root = ElementTree.fromstring(varied_user("export", "--format", "junit").stdout_bytes)
    # The only root attributes that Jenkins's schema allows, apart from `time`.
    assert root.attrib == {"name": "suite", "tests": "20", "failures": "8", "errors": "4"}
    assert [suite.get("skipped") for suite in root] == ["2", "2"]
    assert "<script>" in root.find(".//failure").text


def test_a_persons_0_is_a_failure_and_a_judges_grade_is_ignored(user):
    user.import_rows(
        [
            build_row("person gave 0", "a", grade=0),
            build_row("person gave 1", "a", grade=1),
            build_row("judge gave 0", "a", grade=0, grader_kind="model"),
            build_row("judge gave 2", "a", grade=2, grader_kind="model"),
        ],
    )
    root = ElementTree.fromstring(user("export", "--format", "junit").stdout_bytes)
    results = {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}
    assert results == {
        "person gave 0": ["failure"],
        "person gave 1": [],
        "judge gave 0": ["skipped"],
        "judge gave 2": ["skipped"],
    }
