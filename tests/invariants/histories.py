"""Generated runs with their grades, as plain values. Nothing here imports the package."""

from dataclasses import dataclass, field, replace
from itertools import count

PASS = "pass"
FAIL = "fail"
LOST = "error"
JUDGE = "judge"

_RUBRICS = ((), (("Right", False),), (("Safe", True), ("Clear", False)))
_text_numbers = count()


@dataclass(frozen=True)
class Case:
    id: str
    group: str
    # Each item's text, and whether it is critical.
    rubric: tuple


@dataclass(frozen=True)
class Reply:
    case: Case
    model: str
    repeat: int
    text: str
    status: str
    cost: float = 0.001
    latency: float = 1.0
    retries: int = 0
    cached_tokens: int = 0
    is_truncated: bool = False


@dataclass(frozen=True)
class Run:
    # In the order in which they are graded.
    cases: tuple
    models: tuple
    repeats: int
    replies: tuple
    # By grader and then by a reply's text, a grade for each rubric item.
    grades: dict
    rules: dict = field(default_factory=dict)

    def select(self, **values):
        return [
            reply
            for reply in self.replies
            if all(getattr(reply, name) == value for name, value in values.items())
        ]

    def replace_reply(self, old, new):
        return replace(self, replies=tuple(new if one is old else one for one in self.replies))

    def map_replies(self, function):
        return replace(self, replies=tuple(map(function, self.replies)))

    def add_grades(self, grader, by_text):
        return replace(self, grades=self.grades | {grader: self.grades.get(grader, {}) | by_text})


def create_text():
    return f"reply {next(_text_numbers)}"


def generate_cases(rng):
    rubrics = rng.choice([_RUBRICS[:1], _RUBRICS[1:2], _RUBRICS[1:], _RUBRICS])
    groups = [f"group{index}" for index in range(rng.randint(1, 3))]
    return tuple(
        Case(f"c{index}", rng.choice(groups), rng.choice(rubrics))
        for index in range(rng.choice([2, 6, 14, 24]))
    )


def generate_run(rng, *, cases=None, models=None, repeats=None, is_fully_graded=False):
    """Return a run whose first grader is ann. Models differ enough for claims to be common."""
    cases = cases or generate_cases(rng)
    models = models or ("m0", "m1", "m2")[: rng.randint(2, 3)]
    repeats = repeats or rng.choice([1, 1, 2])
    loss_rate = rng.choice([0, 0, 0.03, 0.1])
    replies = []
    true_grades = {}
    for model in models:
        quality = rng.choice([0.05, 0.5, 0.9, 1])
        timing = {"cost": rng.choice([0.001, 0.004]), "latency": rng.choice([0.5, 2.0])}
        for case in cases:
            for repeat in range(1, repeats + 1):
                status = PASS if rng.random() < quality ** (0.3 if case.rubric else 1) else FAIL
                text = create_text()
                earlier = [one for one in replies if one.case is case and one.status != LOST]
                if rng.random() < loss_rate:
                    status = LOST
                elif earlier and rng.random() < 0.15:
                    copied = rng.choice(earlier)
                    text, status = copied.text, copied.status
                replies.append(Reply(case, model, repeat, text, status, **timing))
                if case.rubric and status != LOST and text not in true_grades:
                    true_grades[text] = tuple(_draw_grade(rng, quality) for _ in case.rubric)
    if len(models) > 1 and rng.random() < 0.25:
        # A tie, which only cost or latency may break.
        count_per_model = len(cases) * repeats
        for index, original in enumerate(replies[:count_per_model], count_per_model):
            replies[index] = replace(original, model=models[1])
    run = Run(cases, tuple(models), repeats, tuple(replies), {"ann": true_grades})
    return run if is_fully_graded else _distribute_grades(rng, run)


def _draw_grade(rng, quality):
    return sum(rng.random() < quality for _ in range(2))


def _distribute_grades(rng, run):
    """Have ann, and perhaps bob and a judge, each grade all of the run or some part of it."""
    true_grades = run.grades["ann"]
    grades = {}
    for grader in ["ann", *rng.sample(["bob", JUDGE], rng.randint(0, 2))]:
        bias = 0 if grader == "ann" else rng.choice([-1, 0, 1])
        grades[grader] = {
            reply.text: tuple(max(0, min(2, grade + bias)) for grade in true_grades[reply.text])
            for reply in _choose_graded_replies(rng, run)
            if reply.text in true_grades
        }
    return replace(run, grades=grades)


def _choose_graded_replies(rng, run):
    first_cases = run.cases[: rng.randint(0, len(run.cases))]
    return rng.choice(
        [
            run.replies,
            run.replies,
            run.select(status=PASS),
            run.select(model=rng.choice(run.models)),
            [reply for reply in run.replies if reply.case in first_cases],
            [reply for reply in run.replies if rng.random() < 0.8],
        ]
    )


def generate_rules(rng, run):
    case = rng.choice(run.cases)
    return rng.choice(
        [{"must_pass": [case.id]}, {"min_score": {case.group: rng.choice([0.4, 0.8])}}]
    )


def generate_graded_run(grades_by_model):
    """Return a run with one rubric item, no failed check, and these grades from ann."""
    case_count = len(next(iter(grades_by_model.values())))
    cases = tuple(Case(f"c{index}", "all", _RUBRICS[1]) for index in range(case_count))
    grades = {
        Reply(case, model, 1, create_text(), PASS): (grade,)
        for model, own in grades_by_model.items()
        for case, grade in zip(cases, own, strict=True)
    }
    by_text = {reply.text: given for reply, given in grades.items()}
    return Run(cases, tuple(grades_by_model), 1, tuple(grades), {"ann": by_text})


def generate_borderline_nights(rng):
    """Return nights in which a case or two decides whether the gate passes."""
    zero_count = rng.choice([2, 3, 4, 5, 5, 6])
    grades = rng.sample([0] * zero_count + [2] * (20 - zero_count), 20)
    baseline, current = generate_graded_run({"m0": [2] * 20}), generate_graded_run({"m0": grades})
    return baseline, current.add_grades("ann", baseline.grades["ann"])


def generate_nights(rng, *, is_fully_graded=False):
    """Return a baseline and a later run of one model, which repeats some of its replies."""
    cases = generate_cases(rng)
    shape = {"cases": cases, "models": ("m0",), "repeats": rng.choice([1, 2])}
    baseline = generate_run(rng, **shape, is_fully_graded=is_fully_graded)
    current = generate_run(rng, **shape, is_fully_graded=is_fully_graded)
    unchanged_share = rng.choice([0, 0.5, 0.8])
    replies = tuple(
        old if rng.random() < unchanged_share else new
        for old, new in zip(baseline.replies, current.replies, strict=True)
    )
    for grader, by_text in baseline.grades.items():
        current = current.add_grades(grader, by_text)
    rules = {"judge": JUDGE} | (generate_rules(rng, current) if rng.random() < 0.3 else {})
    return baseline, replace(current, replies=replies, rules=rules)


def degrade_reply(rng, run, reply, statuses=None):
    """Return `run` with `reply` lost, failing its check, or graded lower by all of its graders."""
    text = create_text()
    # A reply that fails or is lost needs no grade. If only some of the people who graded its case
    # had graded it, that would change whose grades count for the other models.
    texts = {one.text for one in run.select(case=reply.case)}
    keeps_graders = all(
        reply.text in by_text or texts.isdisjoint(by_text) for by_text in run.grades.values()
    )
    status = reply.status
    if keeps_graders and status != LOST:
        status = rng.choice(statuses or [status, FAIL, LOST])
    for grader, by_text in run.grades.items():
        if reply.text in by_text and status != LOST:
            lowered = tuple(max(0, grade - 1) for grade in by_text[reply.text])
            run = run.add_grades(grader, {text: lowered})
    return run.replace_reply(reply, replace(reply, text=text, status=status))
