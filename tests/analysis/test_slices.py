"""How metadata becomes slices, and when a reversal of the ranking is named."""

import random
from dataclasses import replace

import pytest

from tests.simulation import build_result, make_case, make_run
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.slices import Slice, SliceIndex
from tui_eval.reports.decision.table import DecisionTable

LOST = None


def build_index(cases, metadata):
    return SliceIndex(cases, zip((case.id for case in cases), metadata, strict=True))


def count_cases(values, field="x"):
    index = build_index(
        [make_case(rank) for rank in range(len(values))], [{"x": x} for x in values]
    )
    return [(value, len(cases)) for value, cases in index.group_cases(field).items()]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, "1", 1.0, " 1 ", "1.0"], [("1", 4), ("1.0", 1)]),
        ([True, "true", 1, False, 0], [("true", 2), ("0", 1), ("1", 1), ("false", 1)]),
        ([None, "", [], {}, float("nan"), "en"], [("(none)", 5), ("en", 1)]),
        ([10, 9, None, "-2.5", 10], [("-2.5", 1), ("9", 1), ("10", 2), ("(none)", 1)]),
        ([["a", "b", "a"], "a"], [("a", 2), ("b", 1)]),
        ([float("inf"), 10**400], [(str(10**400), 1), ("inf", 1)]),
    ],
)
def test_values_become_slices(values, expected):
    assert count_cases(values) == expected


def test_a_nested_field_has_a_dotted_name():
    values = [{"plan": "pro"}, [{"plan": "pro"}, {"plan": "free"}]]
    assert count_cases(values, "x.plan") == [("pro", 2), ("free", 1)]


def test_many_numbers_are_binned():
    expected = [(f"{start} to {start + 19}", 20) for start in range(0, 100, 20)]
    assert count_cases(range(100)) == count_cases(list(map(str, range(100)))) == expected
    assert count_cases([0] * 70 + list(range(1, 31)))[0] == ("0", 70)


def test_many_identifiers_are_not_binned():
    assert len(count_cases([f"{number:05}" for number in range(3000)])) == 3000


def build_table(rows, *, context_id=None, truncated_score=-1):
    """Each row has a case's metadata, and then each model's score."""
    models = "abc"[: len(rows[0]) - 1]
    cases = [make_case(rank) for rank in range(len(rows))]
    by_case = {}
    for index, (metadata, *scores) in enumerate(rows):
        if context_id and metadata == GERMAN:
            cases[index] = replace(cases[index], context_id=context_id)
        by_case[cases[index].id] = [
            replace(
                build_result(model, repeat=1, score=score, lost=score is LOST),
                case=cases[index].id,
                truncated=score == truncated_score,
            )
            for model, score in zip(models, scores, strict=True)
        ]
    results = RunResults(
        run=make_run(models, cases=len(cases)),
        cases=cases,
        results_by_case=by_case,
        grades_by_grader={},
        last_grade_event_id=0,
    )
    index = build_index(cases, [row[0] for row in rows])
    return DecisionTable(run_results=results, notes=[], slices=index)


def list_reversals(rows, **options):
    reversals = build_table(rows, **options).reversal_tests.reversals
    return [(reversal.case_slice, reversal.rival) for reversal in reversals]


GERMAN = {"language": "de"}
GERMAN_REVERSAL = (Slice("language", "de"), "b")
ENGLISH_ROWS = [({"language": "en"}, 1, 0.5)] * 60


def test_more_slices_need_more_evidence():
    rows = ENGLISH_ROWS + [(GERMAN, 0, 1)] * 7
    assert list_reversals(rows) == [GERMAN_REVERSAL]
    assert not list_reversals(rows + [({"site": rank % 10}, 1, 1) for rank in range(60)])


def test_the_order_of_the_models_does_not_matter():
    rows = [(metadata, b, a) for metadata, a, b in ENGLISH_ROWS + [(GERMAN, 0, 1)] * 7]
    assert list_reversals(rows) == [(Slice("language", "de"), "a")]


def test_a_tie_can_break_in_both_directions():
    rows = [({"language": "en"}, 1, 0)] * 9 + [(GERMAN, 0, 1)] * 9
    assert set(list_reversals(rows)) == {GERMAN_REVERSAL, (Slice("language", "en"), "a")}


@pytest.mark.parametrize(
    ("german_rows", "options"),
    [
        pytest.param([(0, 1)] * 10, {"context_id": "same"}, id="duplicates"),
        pytest.param([(0, 1)] * 10, {"truncated_score": 0}, id="pick truncated"),
        pytest.param([(LOST, 1)] * 10, {}, id="pick lost"),
        pytest.param([(0, 1)] * 7 + [(1, LOST)] * 4, {}, id="rival lost"),
        pytest.param([(0.9, 1)] * 20 + [(1, 0)] * 3, {}, id="lower mean"),
    ],
)
def test_weak_evidence_is_no_reversal(german_rows, options):
    table = build_table(ENGLISH_ROWS * 3 + [(GERMAN, *scores) for scores in german_rows], **options)
    assert table.reversal_tests.test_count
    assert not table.reversal_tests.reversals


def simulate_reversals(rng, get_pass_rates):
    """Simulate 200 cases with 3 fields of 4 values each."""
    rows = []
    for _ in range(200):
        metadata = {"language": rng.choice(["de", "en", "es", "fr"])}
        metadata |= {"site": rng.randrange(4), "tier": rng.randrange(4)}
        rows.append((metadata, *(float(rng.random() < rate) for rate in get_pass_rates(metadata))))
    return list_reversals(rows)


@pytest.mark.parametrize(
    "get_pass_rates",
    [
        pytest.param(lambda _: (0.6, 0.6), id="two equal models"),
        pytest.param(lambda _: (0.6, 0.6, 0.6), id="three equal models"),
        # The hardest case: the pick is certain, and most slices have no true difference.
        pytest.param(
            lambda metadata: (0.9, 0.3) if metadata["language"] == "en" else (0.5, 0.5),
            id="better on one slice",
        ),
    ],
)
def test_false_alarms_stay_under_five_percent(get_pass_rates):
    rng = random.Random(0)
    trial_count = 200
    alarm_count = sum(bool(simulate_reversals(rng, get_pass_rates)) for _ in range(trial_count))
    assert alarm_count / trial_count < 0.05


def test_a_real_reversal_is_usually_found():
    def get_pass_rates(metadata):
        return (0.45, 0.9) if metadata["language"] == "de" else (0.9, 0.6)

    rng = random.Random(0)
    found_count = sum(GERMAN_REVERSAL in simulate_reversals(rng, get_pass_rates) for _ in range(50))
    assert found_count >= 45
