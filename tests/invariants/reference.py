"""The scores of docs/scoring.md, computed in the most direct way."""

from statistics import fmean

from tests.invariants.histories import FAIL, JUDGE, LOST, PASS


def get_grade(case, item_grades):
    pairs = zip(case.rubric, item_grades, strict=True)
    if any(is_critical and grade == 0 for (_, is_critical), grade in pairs):
        return 0
    return fmean(item_grades)


def find_people(run, reply):
    if reply.status == LOST:
        return set()
    return {name for name, given in run.grades.items() if reply.text in given} - {JUDGE}


def get_reply_score(run, reply):
    """Return None if it is unknown."""
    if reply.status != PASS:
        return 0 if reply.status == FAIL else None
    if not reply.case.rubric:
        return 1
    people = find_people(run, reply)
    if not people:
        return None
    siblings = run.select(case=reply.case, repeat=reply.repeat)
    common = people.intersection(*(find_people(run, one) or people for one in siblings))
    passing = [one for one in siblings if one.status == PASS]
    common = common or people.intersection(*(find_people(run, one) or people for one in passing))
    grades = [run.grades[person][reply.text] for person in common or people]
    return fmean(get_grade(reply.case, item_grades) for item_grades in grades) / 2


def is_in_sample(run, reply):
    """A failed reply is outside it if it comes after the last graded one, as ungraded ones do."""
    if not reply.case.rubric:
        return True
    own = [one for one in run.select(model=reply.model, repeat=reply.repeat) if one.case.rubric]
    last_graded = max((index for index, one in enumerate(own) if find_people(run, one)), default=-1)
    later = own[last_graded + 1 :]
    return reply not in later or all(one.status != PASS for one in later)


def get_model_score(run, model, group=None):
    case_scores = []
    for case in run.cases:
        replies = [one for one in run.select(model=model, case=case) if is_in_sample(run, one)]
        scores = [get_reply_score(run, reply) for reply in replies]
        known = [score for score in scores if score is not None]
        if known and group in (None, case.group):
            case_scores.append(fmean(known))
    return fmean(case_scores) if case_scores else None


def meets_rules(run, model):
    """Return whether it does so for certain, in a run with one grader."""
    replies = run.select(model=model)
    for case_id in run.rules.get("must_pass", []):
        if not all(get_reply_score(run, one) for one in replies if one.case.id == case_id):
            return False
    for group, minimum in run.rules.get("min_score", {}).items():
        scores = [get_reply_score(run, one) or 0 for one in replies if one.case.group == group]
        if fmean(scores) < minimum - 1e-9:
            return False
    return True
