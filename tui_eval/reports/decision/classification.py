"""The sections, notice and JSON of a run's classifications."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from tui_eval.analysis.classification import Classification, ConfusionMatrix, LabelMetrics
from tui_eval.domain.reply import NO_LABEL
from tui_eval.domain.text import Json, format_preview
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import (
    UNKNOWN_VALUE,
    format_integer,
    format_percent,
    format_two_decimals,
)
from tui_eval.reports.sections import Cell, Row, Section, build_section, build_value_cell
from tui_eval.reports.selection import LabelFilter, ReplySelection
from tui_eval.reports.text_style import TextStyle

# With more labels, the confusions are a list, since a matrix would not fit a screen.
_MAX_MATRIX_LABELS = 12
# A smaller difference in a label's recall gets no notice.
_MIN_RECALL_GAP = 0.2
_MIN_CASE_GAP = 3


def is_mostly_classification(table: DecisionTable) -> bool:
    return 2 * len(table.predictions) >= table.run.planned_reply_count


def build_accuracy_sections(table: DecisionTable) -> list[Section]:
    sections = []
    has_errors = any(summary.error_count for summary in table.summaries_by_model.values())
    legend = "Failed calls are left out." if has_errors else ""
    for classification in table.classifications:
        rows = [
            _build_accuracy_row(matrix, model=model, field=classification.field)
            for model, matrix in _rank_matrices(table, classification).items()
        ]
        columns = ["model", "accuracy", "macro F1", "replies", "no label"]
        title = _format_title("Classification", classification)
        sections.append(build_section(rows, title=title, columns=columns, legend=legend))
    return sections


def _build_accuracy_row(matrix: ConfusionMatrix, *, model: str, field: str) -> Row:
    all_replies = ReplySelection(model=model, labels=LabelFilter(field))
    no_label = ReplySelection(model=model, labels=LabelFilter(field, predicted=NO_LABEL))
    return [
        model,
        build_value_cell(format_two_decimals(matrix.accuracy), all_replies),
        build_value_cell(format_two_decimals(matrix.macro_f1), all_replies),
        format_integer(matrix.reply_count),
        build_value_cell(format_integer(matrix.no_label_count), no_label),
    ]


def iter_label_sections(table: DecisionTable) -> Iterator[Section]:
    """Yield the figures by label, and the confusions."""
    for classification in table.classifications:
        matrices = _rank_matrices(table, classification)
        yield _build_label_section(classification, matrices)
        if len(classification.labels) > _MAX_MATRIX_LABELS:
            yield _build_confusion_list(classification, matrices)
        else:
            yield from (_build_matrix_section(classification, model) for model in matrices)


def _rank_matrices(table: DecisionTable, source: Classification) -> dict[str, ConfusionMatrix]:
    matrices = source.matrices_by_model
    return {model: matrices[model] for model in table.ranking if model in matrices}


def _format_title(title: str, classification: Classification) -> str:
    return f"{title}: {classification.field}" if classification.field else title


def _build_label_section(
    classification: Classification, matrices: dict[str, ConfusionMatrix]
) -> Section:
    keys = list(product(classification.labels, matrices))
    field = classification.field

    def build_row(index: int) -> Row:
        label, model = keys[index]
        metrics = matrices[model].metrics_by_label[label]
        predicted = ReplySelection(model=model, labels=LabelFilter(field, predicted=label))
        expected = ReplySelection(model=model, labels=LabelFilter(field, expected=label))
        precision = metrics.precision if metrics.predicted_count else None
        recall, f1 = (metrics.recall, metrics.f1) if metrics.support else (None, None)
        return [
            label,
            model,
            build_value_cell(format_two_decimals(precision), predicted),
            build_value_cell(format_two_decimals(recall), expected),
            format_two_decimals(f1),
            format_integer(metrics.support),
        ]

    return Section(
        title=_format_title("Precision and recall", classification),
        columns=["label", "model", "precision", "recall", "F1", "support"],
        row_count=len(keys),
        build_row=build_row,
        legend=f"{UNKNOWN_VALUE} means that the label is never predicted, or never expected.",
        is_detail=True,
    )


def _build_matrix_section(classification: Classification, model: str) -> Section:
    matrix = classification.matrices_by_model[model]
    columns = [*classification.labels, NO_LABEL]
    rows: list[Row] = [
        [label, *(_build_count_cell(classification, model, label, column) for column in columns)]
        for label, metrics in matrix.metrics_by_label.items()
        if metrics.support
    ]
    return build_section(
        rows,
        title=_format_title(f"Confusion matrix of {model}", classification),
        columns=["expected ↓ predicted →", *columns],
    )


def _build_confusion_list(
    classification: Classification, matrices: dict[str, ConfusionMatrix]
) -> Section:
    totals = sum((matrix.counts for matrix in matrices.values()), Counter())
    pairs = [pair for pair, _ in totals.most_common() if pair[0] != pair[1]]

    def build_row(index: int) -> Row:
        cells = [_build_count_cell(classification, model, *pairs[index]) for model in matrices]
        return [*pairs[index], *cells]

    return Section(
        title=_format_title("Confusions", classification),
        columns=["expected", "predicted", *matrices],
        row_count=len(pairs),
        build_row=build_row,
        is_detail=True,
    )


def _build_count_cell(
    classification: Classification, model: str, expected: str, predicted: str
) -> Cell:
    count = classification.matrices_by_model[model].counts[expected, predicted]
    labels = LabelFilter(classification.field, expected, predicted)
    style = TextStyle.GOOD if expected == predicted else TextStyle.BAD
    selection = ReplySelection(model=model, labels=labels)
    return build_value_cell(format_integer(count), selection, style)


def describe_recall_gaps(table: DecisionTable) -> Iterator[str]:
    """Name the label on which a pick trails another model most, which a mean score hides."""
    min_reply_gap = _MIN_CASE_GAP * table.run.settings.repeats
    for classification in table.classifications:
        matrices = _rank_matrices(table, classification)
        picks = [model for model in table.decision.picks if model in matrices]
        gaps = []
        for label, pick, rival in product(classification.labels, picks, matrices):
            own, other = (matrices[model].metrics_by_label[label] for model in (pick, rival))
            gap = round(other.recall - own.recall, 9)
            if gap >= _MIN_RECALL_GAP and round(gap * own.support, 9) >= min_reply_gap:
                text = f"{_format_recall(pick, own)}, and {_format_recall(rival, other)}"
                gaps.append((gap, label, text))
        if gaps:
            _, label, text = max(gaps)
            name = f'{classification.field} "{format_preview(label)}"'.lstrip()
            yield f"Recall of {name}: {text}."


def _format_recall(model: str, metrics: LabelMetrics) -> str:
    counts = f"{metrics.correct_count:,} of {metrics.support:,}"
    return f"{model} finds {format_percent(metrics.recall)} ({counts})"


def serialize_classifications(table: DecisionTable, model: str) -> Json:
    """Serialize the first classified field as `classification`, and any others by field."""
    if not table.classifications:
        return {"classification": None}
    first, *others = table.classifications
    data: Json = {"classification": _serialize_classification(first, model)}
    if others:
        data["other_classifications"] = {
            other.field: _serialize_classification(other, model) for other in others
        }
    return data


def _serialize_classification(classification: Classification, model: str) -> Json | None:
    matrix = classification.matrices_by_model.get(model)
    if matrix is None:
        return None
    confusion: dict[str, dict[str, int]] = {}
    for (expected, predicted), count in sorted(matrix.counts.items()):
        confusion.setdefault(expected, {})[predicted] = count
    return {
        "field": classification.field or None,
        "accuracy": matrix.accuracy,
        "macro_f1": matrix.macro_f1,
        "labels": {
            label: {
                "precision": metrics.precision,
                "recall": metrics.recall,
                "f1": metrics.f1,
                "support": metrics.support,
            }
            for label, metrics in matrix.metrics_by_label.items()
        },
        "confusion": confusion,
    }
