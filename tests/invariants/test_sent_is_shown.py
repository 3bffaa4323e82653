"""Sent is shown: a diff, a grader and a judge see the request that was sent, and a flag that
would not be sent is rejected. Only the command and the bodies that the server got are used."""

import json
import re
from dataclasses import dataclass, replace
from itertools import count

from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tui_eval.cli import main

DATABASE_NUMBERS = count()
# Each is one word that no other contains, so a substring search finds it in any output.
SHARED_SYSTEMS = ("DEFAULTONE", "DEFAULTTWO", "FLAGONE", "FLAGTWO")
COLUMN_SYSTEMS = ("MODELOWN", "VARIANTOWN")


@dataclass(frozen=True)
class Level:
    """What one level of configuration sets. A `seed` of "null" removes the parameter."""

    system: str | None = None
    seed: int | str | None = None

    def to_fields(self):
        fields = {} if self.system is None else {"system": self.system}
        if self.seed is not None:
            fields["params"] = {"seed": None if self.seed == "null" else self.seed}
        return fields

    def to_flags(self):
        flags = [] if self.system is None else ["--system", self.system]
        return flags + ([] if self.seed is None else ["--param", f"seed={self.seed}"])


@dataclass(frozen=True)
class Scenario:
    defaults: Level = Level()
    cases: tuple[Level, ...] = (Level(),)
    models: tuple[Level, ...] = (Level(),)
    variant: Level | None = None
    flags: Level = Level()


def generate_levels(systems, seeds):
    return st.builds(
        Level, st.none() | st.sampled_from(systems), st.none() | st.sampled_from(seeds)
    )


def generate_overrides(systems, seeds):
    return st.just(Level()) | generate_levels(systems, seeds)


DEFAULTS = generate_levels(["DEFAULTONE", "DEFAULTTWO"], [101, 102])
FLAGS = generate_levels(["FLAGONE", "FLAGTWO"], [201, 202])
CASE = generate_overrides(["CASEOWN"], [301, 302])
MODEL = generate_overrides(["MODELOWN"], [401, "null"])
VARIANT = generate_overrides(["VARIANTOWN", "{{ system }} VARIANTOWN"], [501])
SCENARIOS = st.builds(
    Scenario,
    DEFAULTS,
    st.tuples(CASE) | st.tuples(CASE, CASE),
    st.tuples(MODEL) | st.tuples(MODEL, MODEL),
    st.none() | VARIANT,
    st.just(Level()) | FLAGS,
)


def answer_request(request):
    if request.model == "judge":
        return '{"grade": 2}'
    return f"reply-of-{request.model}"


def run_scenario(user, scenario, db, *flags):
    """Return the exit code, and (system prompt, seed) of each request by model and prompt."""
    cases = [
        {"id": f"c{index}", "prompt": f"question{index}", **level.to_fields()}
        for index, level in enumerate(scenario.cases)
    ]
    models = [
        {"name": f"m{index}", **level.to_fields()} for index, level in enumerate(scenario.models)
    ]
    variants = {"variants": {"v": scenario.variant.to_fields()}} if scenario.variant else {}
    suite = user.write_suite(
        cases, models=models, defaults=scenario.defaults.to_fields(), **variants
    )
    user.server.script = answer_request
    user.server.requests.clear()
    arguments = ["run", suite, "--db", db, *scenario.flags.to_flags(), *flags]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    sent = {}
    for request in user.server.requests:
        system = "".join(turn["content"] for turn in request.turns if turn["role"] == "system")
        sent[request.model, request.prompt] = (system, request.body.get("seed"))
    return result.exit_code, sent


def create_database_name():
    return f"{next(DATABASE_NUMBERS)}.db"


def find_systems(text, systems=SHARED_SYSTEMS):
    return {system for system in systems if system in text}


def are_flags_sent(flags, sent):
    """A model's null exempts it from --param, provided that some request has the parameter."""
    has_system = flags.system is None or all(flags.system in text for text, _ in sent.values())
    has_seed = flags.seed is None or {seed for _, seed in sent.values()} - {None} == {flags.seed}
    return has_system and has_seed


@settings(max_examples=40)
@given(SCENARIOS, FLAGS)
@example(Scenario(models=(Level(), Level("MODELOWN"))), Level("FLAGONE"))
@example(Scenario(cases=(Level(), Level("CASEOWN"))), Level("FLAGONE"))
@example(Scenario(variant=Level("VARIANTOWN")), Level("FLAGONE"))
@example(Scenario(models=(Level(), Level(seed=401))), Level(seed=201))
@example(Scenario(models=(Level(seed="null"),)), Level(seed=201))
def test_a_flag_is_sent_or_rejected_before_any_call(user, scenario, flags):
    code, sent = run_scenario(user, replace(scenario, flags=flags), create_database_name())
    if code == 0:
        assert are_flags_sent(flags, sent)
        return
    assert (code, sent) == (2, {})
    # The rejection was necessary: as defaults, the same values miss a request.
    as_defaults = replace(scenario, defaults=flags, flags=Level())
    code, sent = run_scenario(user, as_defaults, create_database_name())
    assert code == 0
    assert not are_flags_sent(flags, sent)


@settings(max_examples=25)
@given(SCENARIOS)
@example(Scenario(defaults=Level("DEFAULTONE"), models=(Level("MODELOWN"),)))
@example(Scenario(defaults=Level("DEFAULTONE"), variant=Level("VARIANTOWN")))
def test_a_grader_and_a_judge_see_the_shared_system_prompt_that_was_sent(user, scenario):
    db = create_database_name()
    code, sent = run_scenario(user, scenario, db)
    if code != 0:
        return
    user.server.requests.clear()
    user("judge", "-m", "judge", "--base-url", user.server.url, "--db", db)
    judge_prompts = [request.prompt for request in user.server.requests]
    replies = user.export_replies("--db", db)
    for prompt in {prompt for _, prompt in sent}:
        # A column's own system prompt is under test, and stays hidden.
        systems = " ".join(text for (_, asked), (text, _) in sent.items() if asked == prompt)
        visible = (*SHARED_SYSTEMS, "CASEOWN")
        to_judge = " ".join(text for text in judge_prompts if prompt in text)
        to_grader = json.dumps([reply["input"] for reply in replies if prompt in reply["prompt"]])
        for shown in (to_judge, to_grader):
            assert find_systems(shown, visible + COLUMN_SYSTEMS) == find_systems(systems, visible)
    report = user("export", "--format", "html", "--db", db).stdout
    assert find_systems(report) == find_systems(str(sent))


@settings(max_examples=40)
@given(SCENARIOS, DEFAULTS, CASE, MODEL, st.just(Level()) | FLAGS)
@example(Scenario(defaults=Level("DEFAULTONE")), Level(), Level(), Level("MODELOWN"), Level())
@example(
    Scenario(defaults=Level(seed=101), cases=(Level(seed=301),)),
    Level(seed=102),
    Level(seed=301),
    Level(),
    Level(),
)
def test_a_diff_shows_what_changed_in_the_requests(user, old, defaults, case, model, flags):
    # A case's own system prompt is part of its question, which stays the same here.
    case = replace(case, system=old.cases[0].system)
    cases = (case, *old.cases[1:])
    new = Scenario(defaults, cases, (model, *old.models[1:]), old.variant, flags)
    db = create_database_name()
    old_code, before = run_scenario(user, old, db)
    new_code, after = run_scenario(user, new, db)
    if old_code or new_code:
        return
    report = user("history", "--compare", 1, 2, "--db", db).stdout
    systems = (*SHARED_SYSTEMS, "MODELOWN")
    changed_systems = set()
    changed_seeds = set()
    for key, (old_system, old_seed) in before.items():
        new_system, new_seed = after[key]
        changed_systems |= find_systems(old_system, systems) ^ find_systems(new_system, systems)
        if old_seed != new_seed:
            changed_seeds.add((str(old_seed or "unset"), str(new_seed or "unset")))
    assert find_systems(report, systems) == changed_systems
    assert set(re.findall(r"seed (\w+) → (\w+)", report)) == changed_seeds


@settings(max_examples=25)
@given(SCENARIOS, FLAGS)
@example(Scenario(flags=Level("FLAGONE", 201)), Level())
def test_reuse_sends_only_what_its_new_flags_change(user, scenario, flags):
    db = create_database_name()
    code, before = run_scenario(user, scenario, db)
    if code != 0:
        return
    code, sent = run_scenario(user, replace(scenario, flags=flags), db, "--reuse", "1")
    merged = Level(flags.system or scenario.flags.system, flags.seed or scenario.flags.seed)
    expected_code, fresh = run_scenario(user, replace(scenario, flags=merged), db)
    assert code == expected_code
    assert sent == {key: request for key, request in fresh.items() if request != before[key]}
