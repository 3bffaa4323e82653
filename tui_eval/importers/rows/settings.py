"""Read the settings in an export. They only describe the run, and are never used for a call."""

from typing import Any

from tui_eval.domain.suite import GateRules, Model, SuiteSettings
from tui_eval.domain.text import Json
from tui_eval.importers.rows.fields import Fields

_MAX_MARGIN = 0.5
_GATE_LIMITS = ("improved", "drift", "regression")


def read_model(name: str, exported: Fields) -> Model:
    model = exported.read_object("model")
    if model is None:
        return Model(name=name)
    return Model(
        name=name,
        model=model.get_text("model"),
        base_url=model.get_text("base_url"),
        headers=model.read_json("headers", _parse_string_values) or {},
        command=model.read_json("command", _parse_strings) or [],
        python=model.get_text("python"),
        body=model.read_json("body", dict) or {},
        output=model.get_text("output"),
        response=model.read_json("response", _parse_string_values) or {},
        system=model.get_text("system"),
        params=model.read_json("params", dict) or {},
        variant=model.get_text("variant"),
        variant_templates=model.read_json("variant_templates", dict) or {},
        concurrency=model.read_integer("concurrency"),
    )


def read_settings(exported: Fields) -> SuiteSettings:
    default_settings = SuiteSettings()
    margin = exported.read_number("margin", maximum=_MAX_MARGIN)
    if margin is None:
        margin = default_settings.margin
    scale = exported.read_json("scale", _parse_strings)
    if scale is None or len(scale) != len(default_settings.scale):
        scale = default_settings.scale
    gate = exported.read_object("gate")
    return SuiteSettings(
        margin=margin,
        scale=scale,
        gate=_parse_gate_rules(gate) if gate else default_settings.gate,
        defaults=exported.read_json("defaults", _parse_defaults) or {},
    )


def read_selected_cases(exported: Fields) -> list[str]:
    """Return the `--case` values of the exported run. They are empty if it had every case."""
    return exported.read_json("selected_cases", _parse_strings) or []


def _parse_gate_rules(gate: Fields) -> GateRules:
    limits = {}
    for name in _GATE_LIMITS:
        limit = gate.read_number(name, maximum=1)
        if limit is not None:
            limits[name] = limit
    return GateRules(
        min_score=gate.read_json("min_score", _parse_scores) or {},
        must_pass=gate.read_json("must_pass", _parse_strings) or [],
        judge=gate.get_text("judge"),
        regression_is_set=gate.values.get("regression_is_set") is True,
        **limits,
    )


def _parse_strings(values: Any) -> list[str]:
    return [str(value) for value in values]


def _parse_string_values(raw_value: Any) -> dict[str, str]:
    return {name: str(value) for name, value in raw_value.items()}


def _parse_scores(raw_value: Any) -> dict[str, float]:
    return {name: float(score) for name, score in raw_value.items()}


def _parse_defaults(raw_value: Any) -> Json:
    return {**raw_value, "params": dict(raw_value.get("params", {}))}
