from tui_eval.analysis.comparison.pairing import pair_cases
from tui_eval.domain.case import CaseSummary


def build_case(case_id, prompt, *, system="", checks=""):
    return CaseSummary(
        id=case_id,
        report_row=case_id,
        rank=0,
        input_id=prompt,
        context_id=prompt + system,
        checks_id=checks,
        rubric=(),
        pane_order=(),
    )


def list_paired_ids(old, new):
    return [(before.id, after.id) for before, after in pair_cases(old, new).pairs]


def test_rows_that_were_renumbered_pair_by_their_input():
    old = [build_case("1", "x"), build_case("2", "y"), build_case("3", "z")]
    new = [build_case("1", "y"), build_case("2", "z")]
    assert list_paired_ids(old, new) == [("2", "1"), ("3", "2")]
    assert pair_cases(old, new).removed == [old[0]]


def test_renumbered_rows_pair_even_under_a_new_system_prompt():
    old = [build_case("1", "x"), build_case("2", "y")]
    assert list_paired_ids(old, [build_case("1", "y", system="Be brief")]) == [("2", "1")]


def test_an_edited_case_pairs_by_its_id_and_a_new_one_with_nothing():
    new = [build_case("a", "edited"), build_case("b", "other")]
    assert list_paired_ids([build_case("a", "x")], new) == [("a", "a")]
    assert pair_cases([build_case("a", "x")], new).added == [new[1]]


def test_among_equal_inputs_the_same_checks_come_first_and_then_the_same_id():
    old = [build_case("1", "x", checks="short"), build_case("2", "x", checks="polite")]
    assert list_paired_ids(old, [build_case("1", "x", checks="polite")]) == [("2", "1")]
    assert list_paired_ids(
        [build_case("1", "x"), build_case("2", "x")], [build_case("2", "x")]
    ) == [("2", "2")]


def test_each_of_several_identical_cases_is_paired_only_once():
    old = [build_case("1", "x"), build_case("2", "x")]
    new = [build_case("3", "x"), build_case("4", "x"), build_case("5", "x")]
    assert list_paired_ids(old, new) == [("1", "3"), ("2", "4")]
    assert pair_cases(old, new).added == [new[2]]
