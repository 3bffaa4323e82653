"""Simulated evaluations with known true scores, run through the real intervals and tests."""

import random
from dataclasses import replace
from statistics import fmean

from tui_eval.analysis.comparison.case_scores import CaseScorer, ModelRun
from tui_eval.analysis.decision.pick import compute_decision
from tui_eval.analysis.decision.sequential import DecisionStatus, SequentialTest
from tui_eval.analysis.early_stopping import EarlyStoppingTest
from tui_eval.analysis.gate.evaluation import measure_change
from tui_eval.analysis.observations import build_observation
from tui_eval.analysis.scores import RunResults, score_replies
from tui_eval.analysis.summary import ModelSummary, estimate_score
from tui_eval.domain.case import CaseSummary, RubricItem
from tui_eval.domain.reply import ReplyResult, Status
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource, SuiteSettings

# Each shape returns the scores of one model's repeats on one case. Its name is part of the random
# seed, and heads a column of the benchmark.


def steady(rng, quality, repeats):
    """A case always passes or always fails, as at temperature 0."""
    passes = rng.random() < quality
    return [float(passes)] * repeats


def mixed(rng, quality, repeats):
    """Cases differ in how hard they are, and repeats vary."""
    pass_probability = rng.betavariate(quality, 1 - quality)
    return [float(rng.random() < pass_probability) for _ in range(repeats)]


def graded(rng, quality, repeats):
    """Each repeat has a grade of 0, 1 or 2."""
    scores = []
    for _ in range(repeats):
        grade = sum(rng.random() < quality for _ in range(2))
        scores.append(grade / 2)
    return scores


SHAPES = (steady, mixed, graded)

# Each loss function returns whether a model's reply is lost, given every model's true score.


def nothing_lost(rng, model, scores):
    return False


def own_failures_lost(rng, model, scores):
    """The first model's failing replies often crash a check, or time out."""
    return model == "m0" and scores[model] < 1 and rng.random() < 0.4


def rivals_wins_lost(rng, model, scores):
    """The other models' calls often fail on the cases that they would have won against
    the first.
    """
    return scores[model] > scores["m0"] and rng.random() < 0.4


def rarely_lost(rng, model, scores):
    """Only failing replies are lost, and few enough to cost the test little power."""
    return scores[model] == 0 and rng.random() < 0.02


LOSSES = (own_failures_lost, rivals_wins_lost, rarely_lost)


def build_result(model, *, repeat, score, lost=False):
    return ReplyResult(
        case="",
        model=model,
        repeat=repeat,
        reply_hash="",
        status=Status.ERROR if lost else Status.PASS,
        cause="timeout" if lost else None,
        check_score=None if lost else score,
    )


def make_run(names, *, cases, repeats=1, margin=0.05):
    return Run(
        id=1,
        suite="made-up",
        source=RunSource.RUN,
        path="",
        started_at="",
        seed=0,
        settings=SuiteSettings(repeats=repeats, margin=margin),
        options=RunOptions(),
        models=tuple(Model(name=name) for name in names),
        case_count=cases,
        planned_by_model=dict.fromkeys(names, cases * repeats),
    )


def make_case(rank, rubric=()):
    name = f"c{rank}"
    return CaseSummary(
        id=name,
        report_row=name,
        rank=rank,
        input_id=name,
        context_id=name,
        checks_id="",
        rubric=rubric,
        pane_order=(),
    )


def measure_coverage(shape, quality, cases, trials, repeats=5):
    """Return the fraction of trials in which the interval contains the true score."""
    rng = random.Random(f"{shape.__name__} {quality} {cases}")
    covered_count = 0
    for _ in range(trials):
        case_scores = [sum(shape(rng, quality, repeats)) / repeats for _ in range(cases)]
        score = estimate_score(case_scores)
        if score.low <= quality <= score.high:
            covered_count += 1
    return covered_count / trials


def measure_false_winners(shape, models, cases, trials, repeats=1, loss=nothing_lost):
    """Return the fraction of trials in which one of several equal models is ever the winner."""
    rng = random.Random(f"{shape.__name__} {models} {cases} {repeats}")
    names = [f"m{number}" for number in range(models)]
    run = make_run(names, cases=cases, repeats=repeats)
    winners = sum(_is_ever_a_winner(run, rng=rng, shape=shape, loss=loss) for _ in range(trials))
    return winners / trials


def _is_ever_a_winner(run, *, rng, shape, loss):
    """Read the test's result after every case of every repeat."""
    models = run.model_names
    repeats = run.settings.repeats
    true_scores = []
    for _ in range(run.case_count):
        true_scores.append({model: shape(rng, 0.5, repeats) for model in models})
    arrived = [[] for _ in range(run.case_count)]

    def read_scores(rank, repeats):
        repeat_numbers = range(1, repeats + 1)
        return build_observation(run, make_case(rank), arrived[rank], repeats=repeat_numbers).scores

    test = SequentialTest(run, case_count=run.case_count, read_scores=read_scores)
    for index in range(repeats):
        for rank in range(run.case_count):
            scores = {model: true_scores[rank][model][index] for model in models}
            results = []
            for model, score in scores.items():
                lost = loss(rng, model, scores)
                results.append(build_result(model, repeat=index + 1, score=score, lost=lost))
            arrived[rank] += score_replies(results, rubric=(), grades_per_grader=())
            test.advance()
            if test.get_result().status == DecisionStatus.WINNER:
                return True
    return False


def measure_false_claims(shape, models, cases, trials):
    """Return the fractions of complete runs of equal models with status usually_better,
    and winner.
    """
    rng = random.Random(f"{shape.__name__} {models} {cases}")
    run = make_run([f"m{number}" for number in range(models)], cases=cases)
    rows = [make_case(rank) for rank in range(cases)]
    statuses = []
    for _ in range(trials):
        by_case = {}
        for case in rows:
            scores = {model: shape(rng, 0.5, 1)[0] for model in run.model_names}
            by_case[case.id] = [
                build_result(m, repeat=1, score=score) for m, score in scores.items()
            ]
        results = RunResults(
            run=run, cases=rows, results_by_case=by_case, grades_by_grader={}, last_grade_event_id=0
        )
        totals = {
            model: ModelSummary(results, cases=rows, model=model) for model in run.model_names
        }
        statuses.append(compute_decision(results, totals).status)
    usually_better = statuses.count(DecisionStatus.USUALLY_BETTER)
    return usually_better / trials, statuses.count(DecisionStatus.WINNER) / trials


# In the hardest suites, the last model is best, and every other is just outside the margin. Each
# function returns a rival's grades from the best model's, before they are lowered.


def same_but_for_a_few(rng, grades):
    """A sample can easily miss the few cases on which the models differ."""
    return list(grades)


def unrelated(rng, grades):
    """The paired differences have the maximum variance."""
    return rng.sample(grades, len(grades))


RIVALS = (same_but_for_a_few, unrelated)


def _generate_hardest_suite(rng, run, *, rival, items):
    """Return the cases in random order, each with grades by model, repeat and item."""
    repeats = run.settings.repeats

    def compute_score(by_repeat):
        return sum(map(sum, by_repeat)) / (2 * items * repeats)

    def draw_grades():
        typical_grade = rng.choice((0, 2))
        return [
            [typical_grade if rng.random() < 0.9 else 1 for _ in range(items)]
            for _ in range(repeats)
        ]

    *others, best = run.model_names
    by_model = {best: [draw_grades() for _ in range(run.case_count)]}
    if sum(map(compute_score, by_model[best])) <= run.settings.margin * run.case_count + 1e-6:
        # No model could be that far behind it.
        return _generate_hardest_suite(rng, run, rival=rival, items=items)
    for model in others:
        grades = rival(rng, by_model[best])
        deficit = 0
        for rank in rng.sample(range(run.case_count), run.case_count):
            deficit += compute_score(grades[rank])
            grades[rank] = [[0] * items] * repeats
            if deficit > run.settings.margin * run.case_count + 1e-6:
                break
        by_model[model] = grades
    suite = [{model: by_model[model][rank] for model in by_model} for rank in range(run.case_count)]
    return rng.sample(suite, len(suite))


def _generate_replies(rng, grades, *, rubric, loss, skip):
    """Return a case's results, and the grades that a grader would give them."""
    results = []
    given = {item.text: {} for item in rubric}
    for index in range(len(grades["m0"])):
        scores = {model: fmean(own[index]) / 2 for model, own in grades.items()}
        for model in grades:
            result = build_result(
                model, repeat=index + 1, score=None, lost=loss(rng, model, scores)
            )
            results.append(replace(result, reply_hash=f"{model} {index}"))
            if not result.lost and not skip(rng, model, scores):
                for item, grade in zip(rubric, grades[model][index], strict=True):
                    given[item.text][f"{model} {index}"] = grade
    return results, given


def _grade_until_settled(rng, run, *, rival, items, loss, skip):
    """Grade the cases that the test requires, until it is settled or no grade could settle it."""
    rubric = tuple(RubricItem(text=f"item {number}") for number in range(items))
    case = make_case(0, rubric)
    suite = _generate_hardest_suite(rng, run, rival=rival, items=items)
    replies = [
        _generate_replies(rng, grades, rubric=rubric, loss=loss, skip=skip) for grades in suite
    ]
    ungraded = [
        build_observation(run, case, score_replies(results, rubric, [])) for results, _ in replies
    ]
    stopping_test = EarlyStoppingTest(run, ungraded)
    shown = [set() for _ in suite]
    while not (settlement := stopping_test.compute_settlement()).picks:
        needed = set(filter(settlement.needs_grades, run.model_names))
        index = next(
            (i for i in stopping_test.iter_required(settlement) if not needed <= shown[i]), None
        )
        if index is None:
            break
        shown[index] |= needed
        results, given = replies[index]
        known_grades = {}
        for item, by_hash in given.items():
            known_grades[item] = {
                key: by_hash[key] for key in by_hash if key.split()[0] in shown[index]
            }
        stopping_test.regrade(
            index,
            build_observation(run, case, score_replies(results, rubric, [known_grades])).scores,
        )
    return settlement.picks


def measure_wrong_picks(
    rival, models, cases, trials, *, repeats=1, items=1, loss=nothing_lost, skip=nothing_lost
):
    """Return the fraction of the hardest suites that are settled for a model outside the margin."""
    rng = random.Random(f"{rival.__name__} {models} {cases} {repeats} {items}")
    names = [f"m{number}" for number in range(models)]
    run = make_run(names, cases=cases, repeats=repeats)
    wrong_count = 0
    for _ in range(trials):
        picks = _grade_until_settled(rng, run, rival=rival, items=items, loss=loss, skip=skip)
        wrong_count += any(pick != names[-1] for pick in picks)
    return wrong_count / trials


def measure_gate_false_alarms(trials, shape=mixed, quality=0.5):
    """Return how often an unchanged model regresses, at 100 cases, ten groups and three repeats."""
    rng = random.Random(f"{shape.__name__} {quality}")
    run = make_run(["m0"], cases=100, repeats=3)
    rows = [
        replace(make_case(rank), report_row=f"group{rank % 10}") for rank in range(run.case_count)
    ]
    alarm_count = 0
    for _ in range(trials):
        scores = {case.id: shape(rng, quality, 6) for case in rows}
        nights = []
        for offset in (0, 3):
            by_case = {
                case_id: [
                    replace(build_result("m0", repeat=repeat, score=score), case=case_id)
                    for repeat, score in enumerate(own[offset : offset + 3], 1)
                ]
                for case_id, own in scores.items()
            }
            nights.append(
                RunResults(
                    run=run,
                    cases=rows,
                    results_by_case=by_case,
                    grades_by_grader={},
                    last_grade_event_id=0,
                )
            )
        baseline, current = (ModelRun(night, "m0") for night in nights)
        change = measure_change(baseline, current, CaseScorer(nights))
        alarm_count += not change.status.passes
    return alarm_count / trials
