"""A template that exceeds a limit is rejected with its cause. The clock is simulated."""

import json
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.suite.helpers import capture_input_error, load_cases, load_row_case
from tui_eval.suite.templates import sandbox

ENDLESS_LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
DEEP_PARENTHESES = "{{ " + "(" * 100 + "q" + ")" * 100 + " }}"


@pytest.fixture(autouse=True)
def _simulate_clock(monkeypatch):
    """Advance the clock by 0.1 ms on each read."""
    monkeypatch.setattr(sandbox, "time", SimpleNamespace(monotonic=count(step=1e-4).__next__))
    monkeypatch.setattr(sandbox, "MAX_CHARACTERS", 5_000_000)


def create_case(prompt, row_count=1):
    return {"id": "a", "dataset": [{"q": "Why?"}] * row_count, "prompt": prompt}


def create_doubling_template(expression):
    return "{% set a = q %}" + f"{{% set a = {expression} %}}" * 60 + "{{ a }}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (ENDLESS_LOOP, "time limit"),
        ("{% for a in range(99999) if false %}{% endfor %}", "time limit"),
        (
            "{% macro f(n) %}{{ n and f(n-1) ~ f(n-1) or '' }}{% endmacro %}{{ f(40) }}",
            "time limit",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        (DEEP_PARENTHESES, "nesting"),
        ("{{ q" + " | trim" * 1000 + " }}", "nesting"),
        ("{% for a in q %}" * 30 + "{% endfor %}" * 30, "nested"),
        ("{% for a in range(999) %}" + "x" * 10_000 + "{% endfor %}", "size limit"),
        (create_doubling_template("a ~ a"), "size limit"),
        (create_doubling_template("a + a"), "size limit"),
        (create_doubling_template("[a, a]"), "size limit"),
    ],
    ids=range(11),
)
def test_a_template_over_a_limit_exits_with_2(user, template, cause):
    assert cause in user.expect_error("run", user.write_suite([create_case("{{ q }}" + template)]))
    assert not user.server.requests


@pytest.mark.parametrize(
    "expression",
    [
        "'x' * 10**12",
        "10**12 * [q]",
        "9**(9**9)",
        "'x' | center(10**12)",
        "[q] | map('center', 10**12) | list",
        "range(999) | map('center', 10**6) | list",
        "q.zfill(10**12)",
        "q | indent(width=10**12)",
        "q | batch(10**12, 'x') | list",
        "q | slice(10**12) | list",
        "[q] | tojson(10**12)",
        "5 | round(-(10**12))",
        "'%999999999999s' % q",
        "'%*s' | format(10**12, q)",
        "'{:999999999999}'.format(q)",
        "'{:{}}'.format(q, 10**12)",
        "(q * 10**5) | replace('', q * 10**5)",
        "(q * 10**5).join(q * 10**5)",
        "range(999) | map('string') | join(q * 10**5)",
        "(q * 10**6) | wordwrap",
        "lipsum(10**9)",
    ],
)
def test_an_oversized_value_is_rejected_before_it_is_built(expression):
    template = f"{{{{ {expression} }}}}"
    for case in [
        create_case("{{ q }}" + template),
        create_case("{{ q }}") | {"expected": template},
    ]:
        assert "size limit" in capture_input_error(load_cases, [case])


def test_the_time_limit_covers_all_rows_and_grows_with_them(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.1)
    slow = "{{ q }}{% for a in range(100) %}{% endfor %}"
    assert load_cases([create_case(slow)])
    assert "time limit" in capture_input_error(load_cases, [create_case(slow, row_count=100)])
    assert len(load_cases([create_case("{{ q | upper }}", row_count=1000)])) == 1000


@pytest.mark.parametrize("template", ["{{ q }}", "{{ q | upper }}"])
def test_the_size_limit_covers_all_rows(monkeypatch, template):
    monkeypatch.setattr(sandbox, "MAX_TOTAL_CHARACTERS", 100)
    assert "all rows" in capture_input_error(load_cases, [create_case(template, row_count=26)])


@pytest.mark.parametrize(
    ("template", "cause"), [(ENDLESS_LOOP, "time"), (DEEP_PARENTHESES, "nest")]
)
def test_the_limits_apply_to_defaults_and_variants(user, template, cause):
    suite = user.write_suite(["Why?"], variants={"v": {"prompt": "{{ prompt }}" + template}})
    assert cause in user.expect_error("validate", suite)
    suite = user.write_suite(["Why?"], defaults={"system": "{% raw %}a{% endraw %}" + template})
    assert cause in user.expect_error("validate", suite)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for a in q %}" * 15 + "{% endfor %}" * 15, "time limit"),
        ("{{ q" + " | replace('', q)" * 20 + " }}", "size limit"),
        (DEEP_PARENTHESES, "nesting"),
    ],
    ids=range(3),
)
def test_the_limits_apply_to_a_promptfoo_config(user, template, cause):
    test = {"vars": {"q": "Why?"}, "assert": [{"type": "contains", "value": template}]}
    Path("c.yaml").write_text(json.dumps({"prompts": ["{{q}}"], "tests": [test]}))
    assert cause in user.expect_error("init", "--from", "c.yaml")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ " + "(" * 20 + "x" + ")" * 20 + " }}", "a"),
        ("{% for b in x %}" * 20 + "{{ x }}" + "{% endfor %}" * 20, "a"),
        ("{% for k, v in {'k': x}.items() if v %}{{ k ~ v ~ loop.length }}{% endfor %}", "ka1"),
        ("{{ '-'.join([x, x] | map('upper')) }} {{ [x, x] | map('upper') | join }}", "A-A AA"),
        ("{{ '%s %03d' % (x, 10**9) }} {{ '{:>2}'.format(x) }}", "a 1000000000  a"),
        ("{% set b %}{{ x * 3 }}{% endset %}{{ b[1:] | center(4) }}", " aa "),
    ],
    ids=range(6),
)
def test_a_template_within_the_limits_is_unchanged(template, expected):
    assert load_row_case("a", prompt=f"<{template}>").messages[0].text == f"<{expected}>"
