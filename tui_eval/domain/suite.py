"""Suites, models and runs."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import urlsplit

from tui_eval.domain.case import DEFAULT_SCALE, Case
from tui_eval.domain.text import Json, compute_hash

# An environment variable in the value of a model's header.
HEADER_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model under test. Routing fills in `base_url` and `api_key_env`."""

    name: str
    model: str = ""
    base_url: str = ""
    api_key_env: str = ""
    preset: str = ""
    # A key of `providers.apis.registry.APIS`. Empty means chat completions.
    api: str = ""
    # Unexpanded, so that the value of an environment variable is never stored.
    headers: Mapping[str, str] = field(default_factory=dict)
    # The user's application is a command, a `file.py:function`, or a body to post to `base_url`.
    command: list[str] = field(default_factory=list)
    python: str = ""
    body: Json = field(default_factory=dict)
    # A hash of the files of `command` or `python`.
    scripts_id: str = ""
    # "json" if the application's result is a JSON value. Empty if it is plain text.
    output: str = ""
    # The JMESPath expression of each field of the result, in the response to `body`.
    response: Mapping[str, str] = field(default_factory=dict)
    # The parts of a request that `body` may leave out.
    omit: list[str] = field(default_factory=list)
    system: str = ""
    params: Json = field(default_factory=dict)
    price: Mapping[str, float] | None = None
    concurrency: int | None = None
    rpm: float | None = None
    timeout: float | None = None
    # In a suite with variants, a model is one column: the variant's name and its templates.
    variant: str = ""
    variant_templates: Json = field(default_factory=dict)

    @property
    def base_name(self) -> str:
        """Its name without its variant."""
        return self.name.removesuffix(f"+{self.variant}") if self.variant else self.name

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def uses_chat_api(self) -> bool:
        return self.api in ("", "chat")

    @property
    def is_application(self) -> bool:
        return bool(self.command or self.python or self.body)

    @property
    def program(self) -> str:
        """The code that it runs on this machine, or "" if it calls a server."""
        return self.python or shlex.join(self.command)

    @property
    def application_kind(self) -> str:
        if self.body:
            return "service"
        return "Python function" if self.python else "command"

    @property
    def destination(self) -> str:
        """Its host or program, for display."""
        if self.program:
            return f"{self.application_kind}: {self.program}"
        if self.body:
            return f"{self.host} (application)"
        if self.host and not self.uses_chat_api:
            return f"{self.host} ({self.api.capitalize()})"
        return self.host

    @property
    def header_variables(self) -> list[str]:
        """The environment variables that its headers name."""
        names = HEADER_VARIABLE.findall("\n".join(self.headers.values()))
        return list(dict.fromkeys(names))

    @property
    def key_variables(self) -> list[str]:
        """Every environment variable whose value is sent to its host."""
        names = dict.fromkeys([self.api_key_env, *self.header_variables])
        return [name for name in names if name]


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str
    # The unrendered `system` and `prompt` templates, where set.
    templates: Json = field(default_factory=dict)
    params: Json = field(default_factory=dict)


DEFAULT_REGRESSION = 0.2


@dataclass(frozen=True, kw_only=True)
class GateRules:
    improved: float = 0.1
    drift: float = 0.1
    regression: float = DEFAULT_REGRESSION
    min_score: Mapping[str, float] = field(default_factory=dict)
    must_pass: list[str] = field(default_factory=list)
    judge: str = ""
    # Format 1 did not store this, so there a non-default `regression` implies it.
    regression_is_set: bool = False

    @property
    def uses_sign_test(self) -> bool:
        """False for a suite that sets its own `regression`, which is then the only rule."""
        return not self.regression_is_set and self.regression == DEFAULT_REGRESSION


@dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """Suite-level settings, stored with each run."""

    repeats: int = 1
    margin: float = 0.05
    scale: list[str] = field(default_factory=lambda: list(DEFAULT_SCALE))
    gate: GateRules = field(default_factory=GateRules)
    # The default system prompt and parameters, which the gate reports when they change.
    defaults: Json = field(default_factory=dict)
    # Set only on a run imported from a tui-eval export. Read it through `Run.origin`.
    origin: str = ""
    # The fields of the model that `similar` embeds with. Empty unless a case has that check.
    embeddings: Json = field(default_factory=dict)
    # The fields of each model that a case's `simulated_user` names, by that name.
    simulated_users: Mapping[str, Json] = field(default_factory=dict)
    # The suite's `judge`: the fields of its `model`, its `instructions` and its `examples`.
    judge: Json = field(default_factory=dict)

    @property
    def judge_model(self) -> Model | None:
        return Model(**self.judge["model"]) if self.judge else None

    @property
    def simulated_user_models(self) -> list[Model]:
        return [Model(**fields) for fields in self.simulated_users.values()]

    @property
    def embeddings_model(self) -> Model | None:
        return Model(**self.embeddings) if self.embeddings else None


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    cases: tuple[Case, ...]
    models: tuple[Model, ...] = ()
    # Variants not yet crossed with the models. A run stores only the resulting columns.
    variants: tuple[Variant, ...] = ()
    settings: SuiteSettings = field(default_factory=SuiteSettings)
    # Empty in a stored copy, which is why a stored copy cannot run Python checks or commands.
    path: str = ""
    # The variables with secrets that the file names, also for unselected models and cases.
    secret_variables: frozenset[str] = frozenset()

    @property
    def redacted_variables(self) -> frozenset[str]:
        """The variables whose values are redacted from the output of the user's code."""
        return self.secret_variables.union(*(model.key_variables for model in self.all_models))

    @property
    def all_models(self) -> tuple[Model, ...]:
        """The models under test, and those of the simulated users, embeddings and judge."""
        settings = self.settings
        optional_models = filter(None, [settings.embeddings_model, settings.judge_model])
        return (*self.models, *settings.simulated_user_models, *optional_models)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags and environment variables of a run, stored for `--resume`."""

    models: list[str] = field(default_factory=list)
    base_url: str = ""
    api: str = ""
    env_model: str = ""
    env_base_url: str = ""
    repeats: int | None = None
    concurrency: int | None = None
    timeout: float | None = None
    system: str = ""
    params: Json = field(default_factory=dict)
    repair: bool = False
    cases: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    # By name, the `base_url` and `api` of each model from --add-model, in place of those above.
    added_model_flags: Mapping[str, Json] = field(default_factory=dict)
    # The files of a run that was imported from several.
    imported_files: list[str] = field(default_factory=list)
    # Hashes that record which keys were sent to which hosts. See `providers.consent`.
    consent_marks: list[str] = field(default_factory=list)
    # By case, newest first: the versions that were graded in runs which an edit has replaced.
    graded_versions: Mapping[str, list[Json]] = field(default_factory=dict)

    @property
    def filters_models_or_variants(self) -> bool:
        """Whether the run may have only some of the suite's models and variants."""
        return bool(self.models or self.variants)


class RunSource(StrEnum):
    """The command that made a run."""

    RUN = "run"
    IMPORT = "import"
    DEMO = "demo"
    ASK = "ask"


@dataclass(frozen=True, kw_only=True)
class Run:
    id: int
    suite: str
    source: RunSource
    path: str
    started_at: str
    seed: int
    settings: SuiteSettings
    options: RunOptions
    models: tuple[Model, ...]
    case_count: int
    # The number of replies per model in the complete run.
    planned_by_model: Mapping[str, int]
    # The user's name for it.
    label: str = ""
    # The id of the run from which an in-app edit derived this one.
    edited_from: int | None = None

    @property
    def model_names(self) -> list[str]:
        return [model.name for model in self.models]

    @property
    def planned_reply_count(self) -> int:
        return sum(self.planned_by_model.values())

    @property
    def origin(self) -> str:
        """The identity of the run that made these replies. Exports and imports keep it."""
        if self.source == RunSource.IMPORT and self.settings.origin:
            return self.settings.origin
        return compute_hash(self.suite, self.started_at, self.seed)
