"""Put generated runs through the command. The properties know no other part of the package."""

import json
import os
from itertools import count
from pathlib import Path

from click.testing import CliRunner
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.invariants.histories import JUDGE, LOST
from tui_eval.cli import main

_file_numbers = count()


def for_all_histories(example_count):
    """Call a property with seeded generators. INVARIANT_SCALE multiplies `example_count`."""
    max_examples = example_count * int(os.environ.get("INVARIANT_SCALE", "1"))

    def decorate(function):
        with_rng = given(rng=st.randoms(use_true_random=True))(function)
        # A seed cannot be shrunk.
        return settings(max_examples=max_examples, phases=[Phase.generate])(with_rng)

    return decorate


class Database:
    def __init__(self, *runs):
        self.path = f"history-{next(_file_numbers)}.db"
        for run in runs:
            file = Path(f"run-{next(_file_numbers)}.jsonl")
            file.write_text("".join(json.dumps(row) + "\n" for row in _iter_rows(run)))
            self.invoke("import", file)

    def invoke(self, *arguments, exit_codes=(0,)):
        arguments = [*map(str, arguments), "--db", self.path]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code in exit_codes, result.output
        return result

    def run_gate(self):
        """Return the exit code for the second run against the first."""
        return self.invoke("gate", 2, "--baseline", 1, exit_codes=(0, 1, 3)).exit_code

    def export(self, file_format):
        return self.invoke("export", "--format", file_format).stdout

    def export_table(self):
        table = json.loads(self.export("json"))
        table["models"] = {model["name"]: model for model in table["models"]}
        return table

    def export_ranking(self):
        """Return the models in the order of the first table."""
        lines = self.export("md").split("\n\n")[2].splitlines()
        return [line.split()[1] for line in lines[2:]]


def export_table(run):
    return Database(run).export_table()


def run_gate(baseline, current):
    return Database(baseline, current).run_gate()


def evaluate_nights(baseline, current):
    """Return the gate's exit code, and the comparison's claim: "better", "worse" or None."""
    database = Database(baseline, current)
    report = database.invoke("history", "--compare", 1, 2).stdout
    claim = next((word for word in ("better", "worse") if f"Run 2 is {word}" in report), None)
    return database.run_gate(), claim


def _iter_rows(run):
    settings_column = {"suite": "generated", "gate": run.rules, "origin": f"{next(_file_numbers)}"}
    for reply in run.replies:
        row = {
            "case": reply.case.id,
            "group": reply.case.group,
            "order": run.cases.index(reply.case),
            "prompt": f"question {reply.case.id}",
            "model": reply.model,
            "repeat": reply.repeat,
            "output": reply.text,
            "status": reply.status,
            "finish_reason": "length" if reply.is_truncated else "stop",
            "items": _build_items(reply.case, [None] * len(reply.case.rubric)),
            "settings": settings_column,
        }
        if reply.status == LOST:
            yield row
            continue
        row |= {
            "cost_usd": reply.cost,
            "latency_s": reply.latency,
            "retries": reply.retries,
            "cached_tokens": reply.cached_tokens,
        }
        yield row
        for grader, by_text in run.grades.items():
            if reply.text in by_text:
                kind = "model" if grader == JUDGE else "person"
                items = _build_items(reply.case, by_text[reply.text])
                yield row | {"grader": grader, "grader_kind": kind, "items": items}


def _build_items(case, grades):
    return [
        {"text": text, "critical": is_critical, "grade": grade}
        for (text, is_critical), grade in zip(case.rubric, grades, strict=True)
    ]
