"""pass^k."""

from itertools import combinations
from statistics import mean

import pytest

from tests.conftest import build_row

STATUS_BY_LETTER = {"p": "pass", "f": "fail", "e": "error", "u": "unchecked"}


def build_repeat_rows(case, letters, model="a", **fields):
    """Each letter is one repeat's status. A space is a missing repeat."""
    return [
        build_row(case, model, repeat=repeat, status=STATUS_BY_LETTER[letter], **fields)
        | ({"error": "timeout"} if letter == "e" else {})
        for repeat, letter in enumerate(letters, start=1)
        if letter != " "
    ]


def import_repeats(user, *letters_by_case):
    rows = []
    for index, letters in enumerate(letters_by_case):
        rows += build_repeat_rows(f"c{index}", letters)
    user.import_rows(rows)
    return user.export_model("a")


def enumerate_pass_hat_k(*letters_by_case):
    return [
        mean(
            mean(set(subset) == {"p"} for subset in combinations(letters, k))
            for letters in letters_by_case
        )
        for k in range(1, len(letters_by_case[0]) + 1)
    ]


def test_it_is_the_share_of_subsets_that_all_pass(user):
    cases = ("pppp", "ppfp", "fpfp", "ffff", "fffp")
    model = import_repeats(user, *cases)
    assert model["pass_hat_k"] == pytest.approx(enumerate_pass_hat_k(*cases))
    assert model["pass_hat_k_upper"] == model["pass_hat_k"]


@pytest.mark.parametrize("unknown", "e ")
def test_an_unknown_repeat_gives_bounds(user, unknown):
    model = import_repeats(user, f"p{unknown}p", "ppf")
    assert model["pass_hat_k"] == pytest.approx(enumerate_pass_hat_k("pfp", "ppf"))
    assert model["pass_hat_k_upper"] == pytest.approx(enumerate_pass_hat_k("ppp", "ppf"))
    assert "0.00 to 0.50" in user("export", "--format", "md").stdout


def test_a_case_with_no_checks_is_omitted(user):
    assert import_repeats(user, "pp", "uu", "ue")["pass_hat_k"] == [1, 1]


@pytest.mark.parametrize(("letters", "expected"), [("p", [1]), ("uu", None), ("ee", None)])
def test_section_needs_repeats_and_a_checked_reply(user, letters, expected):
    assert import_repeats(user, letters)["pass_hat_k"] == expected
    assert "pass^" not in user("export", "--format", "md").stdout


def test_identical_cases_count_as_one(user):
    rows = build_repeat_rows("first", "pp", prompt="same")
    rows += build_repeat_rows("second", "pp", prompt="same")
    user.import_rows(rows + build_repeat_rows("other", "ff"))
    assert user.export_model("a")["pass_hat_k"] == [0.5, 0.5]
    assert "pass^2" in user("export", "--format", "html").stdout
