import csv
import io
import json
import random
from pathlib import Path

import pytest
from sklearn import metrics

from tests.server import build_error
from tests.tui.test_decision_view import list_replies_for
from tui_eval.reports.selection import LabelFilter, ReplySelection

LABELS = ["billing", "fraud", "other"]


def run_classification(user, expected, answers, /, *, code=0, **fields):
    """Run one case per `expected` label. `answers` has each model's replies, in that order."""
    user.server.script = lambda request: answers[request.model][int(request.prompt)]
    rows = [{"id": index, "label": label} for index, label in enumerate(expected)]
    case = {"id": "t{{ id }}", "dataset": rows, "prompt": "{{ id }}"}
    fields = fields or {"labels": LABELS, "expected": "{{ label }}"}
    return user.run([case | fields], models=list(answers), code=code)


@pytest.fixture
def tied(user):
    """Both models score 0.86, but "a" finds 8 of the 10 frauds and "b" finds 1."""
    expected = ["fraud"] * 10 + ["billing"] * 90
    a = ["fraud"] * 8 + ["other"] * 2 + ["fraud"] * 12 + ["billing"] * 78
    b = ["fraud"] + ["billing"] * 9 + ["It is billing"] * 5 + ["Billing."] * 85
    return run_classification(user, expected, {"a": a, "b": b})


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_equal_those_of_scikit_learn(user, seed):
    generator = random.Random(seed)
    labels = [*LABELS, "never expected", "never predicted"]
    expected = generator.choices([*LABELS, "never predicted"], k=40)
    answers = {model: generator.choices([*labels[:4], "?"], k=40) for model in "ab"}
    run_classification(user, expected, answers, labels=labels, expected="{{ label }}")

    for model, predicted in answers.items():
        actual = user.export_model(model)["classification"]
        assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(expected, predicted))
        assert actual["macro_f1"] == pytest.approx(
            metrics.f1_score(expected, predicted, labels=list(set(expected)), average="macro")
        )
        by_label = metrics.precision_recall_fscore_support(
            expected, predicted, labels=labels, zero_division=0
        )
        for label, *values in zip(labels, *by_label, strict=True):
            assert list(actual["labels"][label].values()) == pytest.approx(values)
        matrix = metrics.confusion_matrix(expected, predicted, labels=[*labels, "?"])
        assert matrix[:-1].tolist() == [
            [actual["confusion"].get(row, {}).get(column, 0) for column in [*labels, "(no label)"]]
            for row in labels
        ]


def test_a_tie_does_not_hide_the_recall_of_a_rare_label(user, tied):
    assert 'Recall of "fraud": b finds 10% (1 of 10), and a finds 80% (8 of 10).' in tied.stdout
    b = user.export_model("b")
    assert b["score"] == user.export_model("a")["score"] == b["classification"]["accuracy"] == 0.86
    assert b["causes"] == {"wrong_label": 9, "no_label": 5}
    rows = csv.reader(io.StringIO(user("export", "--format", "csv").stdout))
    assert ["(overall)", "classification.labels.fraud.recall", "0.8", "0.1"] in rows


def test_a_cell_of_the_matrix_opens_its_replies(tied):
    selection = ReplySelection(model="a", labels=LabelFilter("", "fraud", "other"))
    assert sorted(list_replies_for(selection)) == [
        ("wrong_label", "t8", "a"),
        ("wrong_label", "t9", "a"),
    ]


def test_the_figures_survive_export_and_import(user, tied):
    user("export", "--replies", "-o", "replies.csv")
    user("import", "replies.csv", "--db", "copy.db")
    imported = user.export_model("b", "--db", "copy.db")["classification"]
    assert imported == user.export_model("b")["classification"]
    assert imported["confusion"]["billing"] == {"(no label)": 5, "billing": 85}


def test_a_failed_call_is_no_prediction(user):
    answers = {"a": ["fraud", build_error(400)]}
    run_classification(user, ["fraud", "other"], answers, code=3)
    assert user.export_model("a")["classification"]["confusion"] == {"fraud": {"fraud": 1}}
    assert "Failed calls are left out." in user("export").stdout


def test_each_field_with_an_enum_has_figures_of_its_own(user):
    properties = {"topic": {"enum": LABELS}, "urgent": {"enum": [True, False]}}
    answers = [{"topic": "fraud", "urgent": False}, {"topic": "sales", "urgent": True}]
    run_classification(
        user,
        ["fraud", "other"],
        {"a": list(map(json.dumps, answers))},
        schema={"properties": properties},
        expected={"topic": "{{ label }}", "urgent": True},
    )
    model = user.export_model("a")
    assert model["classification"]["field"] == "topic"
    assert model["classification"]["confusion"]["other"] == {"(no label)": 1}
    assert model["other_classifications"]["urgent"]["confusion"] == {
        "true": {"false": 1, "true": 1}
    }


def test_many_labels_give_a_list_of_confusions(user):
    labels = [f"intent{index}" for index in range(20)]
    answers = {"a": ["intent1", *labels[1:]]}
    run_classification(user, labels, answers, labels=labels, expected="{{ label }}")
    report = user("export").stdout
    assert "| intent0  | intent1   | 1   |" in report
    assert "Confusion matrix" not in report


def test_new_labels_are_applied_to_reused_replies(user, tied):
    suite = Path("suite.yaml")
    suite.write_text(suite.read_text().replace("  - other\n", "  - sales\n"))
    user.server.requests.clear()
    user("run", "suite.yaml", "--reuse", "1")
    assert user.server.requests == []
    assert user.export_model("a")["classification"]["confusion"]["fraud"]["(no label)"] == 2


def test_a_run_without_labels_has_no_classification(user):
    user.run([{"id": "a", "prompt": "?", "expected": "yes"}])
    assert user.export_model("a")["classification"] is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"expected": "fraudd"}, "'fraudd' is not one of the labels. Did you mean 'fraud'?"),
        ({"labels": ["Yes", "yes"]}, "the labels 'Yes' and 'yes' are equal"),
        ({"labels": "a, b"}, "'labels' must be a list of 2 or more"),
        ({"schema": {"type": "object"}}, "give the field an 'enum'"),
    ],
)
def test_invalid_labels_are_rejected(user, fields, message):
    suite = user.write_suite([{"id": "a", "prompt": "?", "labels": LABELS} | fields])
    assert message in user.expect_error("validate", suite)
