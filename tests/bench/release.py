"""Compare whole-run commands with an earlier release, each on a database that it created."""

import json
import random
from statistics import median

from tests.bench.measure import generate_prose, measure_command, print_table, write_replies
from tests.terminal import COMMAND

# A multiple of three, the number of replies per case.
REPLIES = 100_002
READ_COMMANDS = {
    "the table as Markdown": ["export"],
    "HTML": ["export", "--format", "html"],
    "gate --against": ["gate", "--against", "a"],
}
CASES_PER_MODEL = 200


def measure_interleaved(commands, rounds, before=lambda name: None):
    """Run `commands` interleaved for `rounds` rounds, and return the median time of each."""
    seconds = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            before(name)
            seconds[name].append(measure_command(command, exit_codes=(0, 1)).seconds)
    return [median(times) for times in seconds.values()]


def measure_whole_runs(directory, programs, rounds):
    source = write_replies(directory / "replies.jsonl", REPLIES, graded=1)

    def build_commands(*arguments):
        return {
            name: [*program, *arguments, "--db", directory / f"{name}.db"]
            for name, program in programs.items()
        }

    def remove_database(name):
        (directory / f"{name}.db").unlink(missing_ok=True)

    release_seconds, current_seconds = measure_interleaved(
        build_commands("import", source), rounds, before=remove_database
    )
    yield "import", release_seconds, current_seconds, release_seconds / current_seconds
    for work, arguments in READ_COMMANDS.items():
        release_seconds, current_seconds = measure_interleaved(build_commands(*arguments), rounds)
        yield work, release_seconds, current_seconds, release_seconds / current_seconds


def write_models(path, models):
    rng = random.Random(1)
    with path.open("w") as file:
        for case in range(CASES_PER_MODEL):
            for model in range(models):
                row = {
                    "case": f"c{case}",
                    "model": f"m{model}",
                    "prompt": f"Question {case}",
                    "output": generate_prose(rng, 700),
                    "grade": rng.choice([0, 1, 2, 2]),
                }
                file.write(json.dumps(row) + "\n")
    return path


def measure_many_models(directory, programs, rounds):
    for name, program in programs.items():
        commands = {}
        for models in (50, 200):
            db = ("--db", directory / f"{name}-{models}.db")
            measure_command(
                [*program, "import", write_models(directory / "models.jsonl", models), *db]
            )
            commands[models] = [*program, "export", *db]
        few, many = measure_interleaved(commands, rounds)
        yield name, few, many, many / few


def main(directory, options):
    if not options.release:
        print("\nTo compare with an earlier release, give its command with --release.")
        return
    programs = {"release": [options.release], "now": COMMAND}
    print_table(
        f"{REPLIES:,} graded replies",
        ["work", "release, s", "now, s", "times as fast"],
        measure_whole_runs(directory, programs, options.rounds),
    )
    print_table(
        f"The table as Markdown, with {CASES_PER_MODEL} cases",
        ["", "50 models, s", "200 models, s", "ratio"],
        measure_many_models(directory, programs, options.rounds),
    )
