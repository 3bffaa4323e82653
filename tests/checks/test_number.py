"""The `number` check: parsing of the reply's last number."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.checks.helpers import compute_outcome
from tests.suite.helpers import (
    X_TEMPLATE,
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
    save_dataset,
)


def compute_status(reply, number, **options):
    return compute_outcome(reply, checks=[{"number": number, **options}]).status


@pytest.mark.parametrize(
    ("number", "replies"),
    [
        ("35", ["35.0", "$35", "**35**", "_35_", "It is 35.", "35%", "35kg", "5x7=35", "- 35"]),
        (
            "35",
            [r"\boxed{35}", "٣٥", "３５", "答案是35。", "10-35", "$10-$35", "10%–35%", "so...35"],
        ),
        ("35", ["35, says GPT-4.1", "35 cm^2", "35 cm²", "35 g of H2O", "7, 35", "No.35"]),
        ("-35", ["-35", "−35", "-$35", "$-35", "x = -35", r"-\$35", "**-35**", "(–35)"]),
        ("1500", ["1,500", "1 500", "1\u202f500", "1'500", "1{,}500", r"1\,500", "1.5e3"]),
        ("1.5", ["1,5", "1.500", "3/2", "1 1/2", r"\frac{3}{2}", "١٫٥", "15E-1"]),
        ("-35", ["\u201135", "\u2010$35"]),
        ("35", ["10\u201135", "35 m", "35m", "35 K", "35MB", "35 millionaires", "3 + 32 = 35"]),
        ("35e6", ["35 million", "**35** million", "a 35-million deal", "$35m", "35M", "3500万"]),
        ("35000", ["35k", "35 thousand", r"35 \text{ thousand}", "0.035 Mio."]),
        ("25", [r"$25 \text{ cm}^2$", r"25 \text{ m}^{2}", r'{"a": "Step 1. Total:\n25"}']),
        ("10000", [r"\boxed{10,\!000}"]),
        ("0.75", ["3 / 4", "3\xa0/\xa04"]),
        ("0.5", [".5", "$.50", "0,500"]),
        ("1234567.5", ["1,234,567.50", "1.234.567,5", "12,34,567.5", "1 234 567,5"]),
        ("12345678901234567890123456789012345", ["12345678901234567890123456789012345"]),
    ],
)
def test_a_number_is_parsed_in_every_supported_notation(number, replies):
    assert [reply for reply in replies if compute_status(reply, number) != "pass"] == []


@pytest.mark.parametrize(
    "reply",
    [
        *["135", "-35", "−35", "3.35", "35,000", "35 000", ".35", "1,35", "3/35", "35/0", "1e35"],
        *["35 or 36", "10:35", "1.2.35", "2^35", "35²", "35½", "GPT-35", "thirty-five"],
        "35.00000000000000000000000000000000001",
        *["35 million", "35k", "35 thousandths", "35 hundred thousand", "3万35", "\u201135"],
        *["2 / 35", "2 ÷ 35", "2 + 35", "2 * 35", "2*35", r"2 \times 35", "1 / 2 / 35"],
        *["$2 + $35", "**2** + **35**", "2 x 35", "(1+2)/35"],
        "35e999999999999",
        pytest.param("9" * 100_000, id="huge"),
    ],
)
def test_another_number_fails(reply):
    assert compute_status(reply, "35") == "fail"


def test_tolerance_bounds_are_inclusive_and_exact():
    replies = ["0.19", "0.2", "0.4", "0.41"]
    statuses = [compute_status(reply, "0.3", tolerance=0.1) for reply in replies]
    assert statuses == ["fail", "pass", "pass", "fail"]


def test_a_failure_has_the_span_of_the_last_number():
    [verdict] = compute_outcome("35, or −36.", checks=[{"number": "35"}]).verdicts
    assert verdict.detail == "expected 35, but the last number is -36"
    assert verdict.span == (7, 10)


@given(st.text(alphabet="0139٣.,/:-eE^ {}'$²"))
def test_no_reply_crashes_the_check(reply):
    assert compute_status(reply, "1") in ("pass", "fail")


@both_formats
@pytest.mark.parametrize(
    ("cell", "stored"),
    [(35, "35"), (0, "0"), (-0.5, "-0.5"), ("231,5", "231.5"), ("-$35", "-35"), ("35 %", "35")],
)
def test_a_cell_supplies_the_number(name, cell, stored):
    assert load_row_case(cell, name, checks=[{"number": X_TEMPLATE}]).checks == [{"number": stored}]


@both_formats
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1,500", "depends on the locale"),
        ("$1,234.50", "depends on the locale"),
        ("about 3", "not a number"),
        ("nan", "not a number"),
        ([1, 2], "not a number"),
    ],
)
def test_an_ambiguous_cell_is_rejected(name, cell, message):
    assert message in capture_input_error(
        load_row_case, cell, name, checks=[{"number": X_TEMPLATE}]
    )


def test_a_point_is_ambiguous_in_a_column_of_decimal_commas():
    dataset = save_dataset([{"q": "a", "x": "2,5"}, {"q": "b", "x": "1.500"}], "d.csv")
    case = {"id": "a", "dataset": dataset, "prompt": "{{ q }}", "checks": [{"number": X_TEMPLATE}]}
    assert "d.csv:3: 'number' is '1.500'" in capture_input_error(load_cases, [case])


def test_a_template_can_drop_thousands_separators():
    checks = [{"number": "{{ x | replace(',', '') }}", "tolerance": 0.5}]
    assert load_row_case("1,500", checks=checks).checks == [{"number": "1500", "tolerance": 0.5}]


@both_formats
def test_an_empty_optional_cell_drops_the_check_but_a_zero_does_not(name):
    checks = [{"number": "{{ x | default('') }}", "tolerance": 1}, {"max_length": 9}]
    assert load_row_case("", name, checks=checks).checks == [{"max_length": 9}]
    assert load_row_case(0, name, checks=checks).checks[0] == {"number": "0", "tolerance": 1}


@pytest.mark.parametrize(
    ("number", "replies"),
    [
        ("35", [r"\sqrt{35}", "√35", "√(x+35)", "sqrt(35)", r"\sqrt[3]{35}", "-USD 35", "-US$35"]),
        ("2", [r"2\pi", "2π", "2 * pi", "π/2", r"\frac{\sqrt{3}}{2}", "√3/2", r"2\sqrt{x}", "2√3"]),
        ("3", ["2026-08-03", "3½", "3 ⅓", "2√3"]),
    ],
)
def test_a_part_of_a_larger_value_does_not_pass(number, replies):
    assert [reply for reply in replies if compute_status(reply, number) != "fail"] == []


@pytest.mark.parametrize(
    ("number", "replies"),
    [
        ("3.5", ["3½", "3 ½", "7⁄2", r"3\frac{1}{2}", "√12.25 = 3.5", "3.5 pies", "USD 3.5"]),
        ("-0.125", ["-⅛", "-USD 0.125", "-€ 0.125"]),
    ],
)
def test_fraction_symbols_and_currency_codes_are_parsed(number, replies):
    assert [reply for reply in replies if compute_status(reply, number) != "pass"] == []


@pytest.mark.parametrize(
    "reply",
    [
        *["5 - 3", "5 − 3", "5−3", "5- 3", "$5 - $3", "5% - 3%", "5 kg - 3 kg", "**5** - **3**"],
        *["x/3", "x / 3", "total/3", "x + 3", "x+3", "x - 3", "x*3", "2x * 3", r"n \cdot 3"],
        *["(1+2)-3", "(x+1)^3", "(x+1)^{3}", "5 - (3)", "2*(3)", "5 ± 3", "5 pens + 3 pens"],
        *["3/x", "3 + x", "3 - y", "3*n", "3^n", "3x + y", "3x-1", "3x^2", r"\frac{3}{x}"],
        *["log(3)", r"\sin(3)", r"\boxed{5 - 3}", "The answer is $x/3$."],
    ],
)
def test_an_operand_of_an_expression_fails(reply):
    assert compute_status(reply, "3") == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        *["5 - 2 = 3", "x/3 = 1, so x = 3", "Answer - 3", "Option B - 3", "Step 5\n- 3", "1-3"],
        *["+3", "It is +3", "5\n+ 3", "5\n* 3", "a *3*", "It's - 3", "(in all) - 3", "3+ years"],
        *["$3/h", "3/day", "3 m/s", "3x faster", "3x-faster", "3 - a prime", "3 - i.e. odd"],
        *["**x:** 3", "**x** **3**", "**Part 2**: **3**", "**3** x", "Answer · 3", "C++ 3"],
    ],
)
def test_punctuation_and_units_are_not_operators(reply):
    assert compute_status(reply, "3") == "pass"


def test_a_failure_says_that_the_number_is_an_operand():
    [verdict] = compute_outcome("5 - -3", checks=[{"number": "-3"}]).verdicts
    assert verdict.detail.endswith("the last number is -3, which is an operand of an expression")


@pytest.mark.parametrize(
    ("number", "replies"),
    [
        ("35e6", ["$35 M", "$35 m", "$ 35 M", "USD 35 M", "$35MM", "35 M€", "35 M USD", "35m EUR"]),
        ("300e3", ["300K", "_300K_", "**300**K", "$300 K", "**$300** k", "300 k€"]),
        ("2e12", ["$2T", "$2 T"]),
        ("35", ["35 M", "35 mm", "35T", "$35$ m", "$35 m$", "$35 K$", "$d$ 35 m", "$35 more"]),
    ],
)
def test_a_letter_is_a_scale_if_attached_or_beside_a_currency(number, replies):
    assert [reply for reply in replies if compute_status(reply, number) != "pass"] == []
