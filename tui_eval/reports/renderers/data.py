"""Render the machine-readable formats: CSV, JSON and JSON Lines."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from tui_eval.analysis.slices import MISSING_VALUE, Slice
from tui_eval.domain.text import Json, to_json
from tui_eval.formats.cells import escape_formula
from tui_eval.reports.decision.data import build_model_data, build_table_data, iter_group_data
from tui_eval.reports.decision.slices import iter_slice_data
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.replies import COLUMNS

# Some parsers treat these characters as line breaks.
_LINE_BREAK_ESCAPES = {
    0x85: r"\u0085",
    0x2028: r"\u2028",
    0x2029: r"\u2029",
}
_OVERALL = "(overall)"
# The CSV omits these measures if they are zero for every model.
_OPTIONAL_MEASURES = ("checked", "gradable", "crashed_checks")


# JSON and JSON Lines


def render_json_lines(rows: Iterable[Json]) -> Iterator[str]:
    for row in rows:
        yield _to_json_line(row) + "\n"


def render_json_array(rows: Iterable[Json], *, end: str = "\n") -> Iterator[str]:
    yield "["
    separator = ""
    for row in rows:
        yield f"{separator}\n  {_to_json_line(row)}"
        separator = ","
    yield f"\n]{end}"


def render_table_json(table: DecisionTable) -> Iterator[str]:
    yield "{\n"
    for key, value in build_table_data(table).items():
        yield f'"{key}": '
        if isinstance(value, list) and value:
            yield from render_json_array(value, end=",\n")
        else:
            yield _to_json_line(value) + ",\n"
    yield '"groups": '
    yield from render_json_array(iter_group_data(table), end="\n}\n")


def render_table_json_lines(table: DecisionTable) -> Iterator[str]:
    """Yield one line per group and model, per model with `group` set to null, and per slice."""
    for group in iter_group_data(table):
        yield from render_json_lines([{"group": group["group"], **row} for row in group["models"]])
    yield from render_json_lines({"group": None, **row} for row in build_model_data(table))
    yield from render_json_lines(iter_slice_data(table))


def _to_json_line(value: Any) -> str:
    text = to_json(value)
    if text.isascii():
        return text
    return text.translate(_LINE_BREAK_ESCAPES)


# CSV


def render_replies_csv(rows: Iterable[Json]) -> Iterator[str]:
    yield from _iter_csv_lines([COLUMNS])
    yield from _iter_csv_lines(row.values() for row in rows)


def render_table_csv(table: DecisionTable) -> Iterator[str]:
    """Render one column per model, and one row per group and measure."""
    return _iter_csv_lines(_iter_table_rows(table))


def _iter_table_rows(table: DecisionTable) -> Iterator[list[Any]]:
    data = build_table_data(table)
    names = table.run.model_names
    yield ["group", "measure", *names]
    for group in iter_group_data(table):
        yield from _iter_measure_rows(group["group"], group["models"])
    yield from _iter_measure_rows(_OVERALL, data["models"])
    yield from _iter_slice_rows(data["slices"])
    yield from _iter_mean_rows(table)
    yield from _iter_item_rows(table)
    for judge in data["judges"]:
        label = f"(judge {judge['judge']})"
        yield from _iter_measure_rows(label, judge["models"])
    yield from _iter_decision_rows(data["decision"], names=names)


def _iter_decision_rows(decision: Json, *, names: Sequence[str]) -> Iterator[list[Any]]:
    def build_cells_for_model(model: str | None, mark: object) -> list[object]:
        """Return one cell per model: `mark` for `model`, and None for the others."""
        return [mark if name == model else None for name in names]

    yield [_OVERALL, "pick", *build_cells_for_model(decision["pick"], mark=decision["status"])]
    for measure in ("cheapest", "fastest"):
        model = decision[measure]
        if model:
            yield [_OVERALL, measure, *build_cells_for_model(model, mark=True)]
    # A notice goes in the first model's column.
    empty_cells = [None] * (len(names) - 1)
    for notice in [decision["summary"], *decision["caveats"]]:
        yield [_OVERALL, "remark", notice, *empty_cells]


def _iter_slice_rows(slices: Iterable[Json]) -> Iterator[list[Any]]:
    for (field, value), rows in groupby(slices, key=itemgetter("field", "value")):
        columns = [{name: row[name] for name in ("score", "interval", "cases")} for row in rows]
        yield from _iter_measure_rows(f"({Slice(field, value or MISSING_VALUE).label})", columns)


def _iter_mean_rows(table: DecisionTable) -> Iterator[list[Any]]:
    if table.variant_means.by_variant:
        columns = table.run.models
        by_variant = [table.variant_means.by_variant[column.variant] for column in columns]
        by_model = [table.variant_means.by_model[column.base_name] for column in columns]
        yield [_OVERALL, "variant_mean", *by_variant]
        yield [_OVERALL, "model_mean", *by_model]


def _iter_item_rows(table: DecisionTable) -> Iterator[list[Any]]:
    for item, by_model in table.item_grades.items():
        grades = [by_model.get(model) for model in table.run.model_names]
        columns = [grade._asdict() if grade else {} for grade in grades]
        yield from _iter_measure_rows(f"(item {item})", columns)


def _iter_measure_rows(label: str, models: Iterable[Json]) -> Iterator[list[Any]]:
    columns = [_flatten_metrics(metrics) for metrics in models]
    # The union of the models' measures, in order of first appearance.
    measures: Json = {}
    for column in columns:
        measures.update(column)
    for measure in measures:
        values = [column.get(measure) for column in columns]
        if any(values) or measure not in _OPTIONAL_MEASURES:
            yield [label, measure, *values]


def _flatten_metrics(metrics: Json) -> Json:
    flat: Json = {}
    for name, value in metrics.items():
        if value is None or value == [] or name == "name":
            continue
        if name == "interval":
            low, high = value
            flat["score_low"] = low
            flat["score_high"] = high
        elif isinstance(value, dict):
            flat.update(_iter_leaves(name, value))
        else:
            flat[name] = value
    return flat


def _iter_leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _iter_leaves(f"{path}.{key}", member)
    else:
        yield path, value


class _EchoFile:
    """A file object that makes `csv.writer.writerow` return the formatted line."""

    def write(self, line: str) -> str:
        return line


def _iter_csv_lines(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    writer = csv.writer(_EchoFile())
    for row in rows:
        # Skip the function call for empty cells, which are the majority.
        cells = [_format_csv_cell(value) if value else value for value in row]
        yield writer.writerow(cells)


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, dict | list | bool):
        return to_json(value)
    return value
