import pytest

from tests.conftest import build_cases
from tui_eval.storage import stored_cases


@pytest.mark.parametrize("expected", [[], {}])
def test_a_stored_case_keeps_an_expected_value_that_is_empty(user, expected):
    user.run(build_cases(1, expected=expected), models="a")
    [case] = stored_cases.iter_cases(user.open_store(), 1)
    assert case.expected == expected
