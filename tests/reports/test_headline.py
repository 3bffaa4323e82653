"""The headline: the result, its significance, and the missing data."""

import random

import pytest

from tests.analysis.graded_runs import import_and_decide
from tests.conftest import build_row
from tui_eval.analysis.bounds import build_exact_bounds
from tui_eval.analysis.decision.paired_comparison import estimate_lead, is_usually_better
from tui_eval.analysis.observations import Observation, ObservedScore
from tui_eval.reports.decision.page import build_decision_page
from tui_eval.reports.load import load_table
from tui_eval.reports.selection import select_replies
from tui_eval.storage.runs import get_run


@pytest.mark.parametrize(
    ("a", "b", "sentences"),
    [
        (
            [0] + [2] * 11,
            [2] + [1] * 11,
            [
                "a is best on these 12 cases, and wins significantly more often: "
                "+0.38 over b (95% CI +0.00 to +0.64); 12 cases can detect 0.42.",
            ],
        ),
        (
            [2, 2, 2],
            [2, 1, 0],
            [
                "a is best on these 3 cases, but not significantly: "
                "+0.50 over b (95% CI -0.63 to +1.00); too few cases to detect a lead.",
            ],
        ),
        (
            [2, None, None],
            [0, None, None],
            [
                "a is best on 1 compared case (of 3), but not significantly: "
                "+1.00 over b (95% CI -1.00 to +1.00); too few cases to detect a lead",
                "A final result on this suite needs more grades.",
            ],
        ),
        (
            [2, 2, None],
            [0, 0, None],
            [
                "a is best or within 0.05 on this suite (95% confidence): "
                "against b it won 2 and lost 0 of the 2 cases scored for both",
                "Not significant for other prompts",
                "A conclusive test needs more grades.",
            ],
        ),
    ],
)
def test_the_headline_gives_the_lead_and_its_significance(user, a, b, sentences):
    assert import_and_decide(user, a=a, b=b)["summary"].split(". ") == sentences


def test_an_early_stop_does_not_report_a_biased_score(user):
    rows = []
    for number in range(100):
        for model in "ab":
            text = f"{model} differs" if number % 10 == 9 else "the same wrong answer"
            rows.append(build_row(f"c{number}", model, text, order=number))
    user.import_rows(rows)
    user.grade_all(lambda model, _: 2 if model == "a" else 0, until_decided=True)
    table = user.export_table()
    assert table["decision"]["settled"]
    assert "1.00" not in table["decision"]["summary"]
    assert any("Grading skipped" in caveat for caveat in table["decision"]["caveats"])
    true_score = 0.1
    assert table["models"][0]["interval"][0] < true_score


def test_a_run_settled_without_grades_explains_its_pick(user):
    user.import_rows(
        [build_row("c", "a", "same", cost_usd=2), build_row("c", "b", "same", cost_usd=1)]
    )
    assert user.export_table()["decision"]["summary"].startswith(
        "b is within 0.05 of the best on this suite whatever the other grades are, and costs less."
    )


def test_a_tie_that_cost_breaks_is_not_called_a_difference(user):
    user.import_rows(
        [build_row("c", "a", grade=2, cost_usd=2), build_row("c", "b", grade=2, cost_usd=1)]
    )
    summary = user.export_table()["decision"]["summary"]
    assert summary.startswith("b ties with a on this case, at 1.00, and costs less: +0.00 over a")


def test_a_tie_names_the_others_and_a_model_with_only_errors_may_tie(user):
    assert import_and_decide(user, a=[2], b=[2], c=[2])["summary"].startswith("a ties with b, c on")
    assert import_and_decide(user, a=[2], dead=["error"])["summary"].startswith(
        "a is best or tied on"
    )


def test_uneven_repeats_and_low_grader_agreement_are_caveats(user):
    user.import_rows(
        [
            build_row("c", "a", repeat=1, grade=2, grader="ann"),
            build_row("c", "a", repeat=1, grade=0, grader="bo"),
            build_row("c", "b", repeat=1, grade=2, grader="ann"),
            build_row("c", "b", repeat=2, grade=2, grader="ann"),
        ]
    )
    caveats = " ".join(user.export_table()["decision"]["caveats"])
    assert "different numbers of repeats" in caveats
    assert "ann and bo agree on only 0%" in caveats


def draw_cases(generator, count, *, win_rate, loss_rate):
    outcomes = generator.choices(
        [(1, 0), (0, 1), (1, 1)], [win_rate, loss_rate, 1 - win_rate - loss_rate], k=count
    )
    return [
        Observation(False, [ObservedScore(build_exact_bounds(score)) for score in scores])
        for scores in outcomes
    ]


@pytest.mark.parametrize("count", [5, 30, 300])
@pytest.mark.parametrize(("win_rate", "loss_rate"), [(0.03, 0.0), (0.3, 0.2), (0.8, 0.05)])
def test_the_leads_interval_covers_the_true_lead(count, win_rate, loss_rate):
    generator = random.Random(1)
    covered_count = 0
    for _ in range(400):
        cases = draw_cases(generator, count, win_rate=win_rate, loss_rate=loss_rate)
        lead = estimate_lead("a", "b", cases, models="ab")
        covered_count += lead.low <= win_rate - loss_rate <= lead.high
    assert covered_count >= 0.93 * 400


def test_the_detectable_lead_is_detected_about_four_times_in_five():
    generator = random.Random(1)
    cases = draw_cases(generator, 300, win_rate=0.15, loss_rate=0.15)
    lead = estimate_lead("a", "b", cases, models="ab").detectable
    rates = {"win_rate": 0.15 + lead / 2, "loss_rate": 0.15 - lead / 2}
    trials = [draw_cases(generator, 300, **rates) for _ in range(300)]
    assert 0.7 < sum(is_usually_better("a", cases, models="ab") for cases in trials) / 300 < 0.9


def test_a_large_run_without_groups_says_where_its_pick_loses(user):
    grades = {"a": [0] * 3 + [2] * 297, "b": [0, 2, 2] + [0] * 3 + [2] * 294}
    decision = import_and_decide(user, **grades)
    assert "+0.003 over b" in decision["summary"]
    assert "a has 3 wrong, 2 of which another model gets right." in decision["caveats"]
    report = user("export").stdout
    assert "| a (pick) | 0.990 |" in report
    assert report.count("\n") < 60


def test_advice_names_no_model_for_a_group_without_scores(user):
    rows = [build_row("c", "a", status="pass"), build_row("c", "b", status="fail")]
    user.import_rows([row | {"items": {"Good": None}} for row in rows])
    assert [group["advice"] for group in user.export_table()["groups"]] == [None]


def test_a_figure_selects_only_the_replies_that_it_counts(user):
    outcomes = [{"grade": 2}, {"grade": 1}, {}, {"error": "timeout"}]
    rows = [build_row(f"c{n}", "a", group="g", **fields) for n, fields in enumerate(outcomes)]
    user.import_rows(rows)
    store = user.open_store()
    table = load_table(store, get_run(store))
    page = build_decision_page(table)
    cells = {"overall": page.leaderboard.standings[table.ranking.index("a")].score_cell}
    for measure in page.by_group.measures:
        section = page.by_group.build_section(measure)
        cells[measure.name] = section.build_row(0)[section.columns.index("a")]
    counts = {name: len(select_replies(table, cell.selection)) for name, cell in cells.items()}
    assert counts == {
        "overall": 2,
        "score": 2,
        "95% interval": 2,
        "failed calls": 1,
        "grade of 2": 2,
        "replies graded": 2,
        "replies to grade": 1,
    }
