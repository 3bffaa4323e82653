"""Estimate a cost range for calls from the size of their prompts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, TypeVar

from tui_eval.checks.kinds import similar
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import TextPart
from tui_eval.domain.suite import Model, Suite, SuiteSettings
from tui_eval.domain.text import to_json
from tui_eval.providers.apis.translation import get_token_cap
from tui_eval.providers.presets import find_preset
from tui_eval.providers.pricing.prices import get_rates
from tui_eval.providers.pricing.usage import TokenUsage
from tui_eval.providers.request import Request, build_request
from tui_eval.runner.loop.simulated_user import build_user_request
from tui_eval.runner.planner import Job, Plan

CallT = TypeVar("CallT")

_SHORT_REPLY_TOKENS = 10
# The assumed maximum when no token cap is set.
LONG_REPLY_TOKENS = 2000

# English prose has the most bytes per token. Numbers, code and some scripts have the fewest.
_MAX_BYTES_PER_TOKEN = 6
_MIN_BYTES_PER_TOKEN = 2
# Provider overhead: its own system prompt, message delimiters and tool instructions.
_TOKENS_PER_REQUEST = 80
_TOKENS_PER_MESSAGE = 20
_TOKENS_FOR_TOOLS = 600
# Images, audio and files are not priced by their encoded size.
_TOKENS_PER_ATTACHMENT = 3000
# A model with more calls than this is estimated from a sample of them.
_SAMPLE_SIZE = 500


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The estimated cost of one model's calls, in USD."""

    model: Model
    low: float
    high: float
    has_uncapped_replies: bool


@dataclass(frozen=True, kw_only=True)
class Estimates:
    known: list[Estimate]
    unknown: list[Model]

    @property
    def low(self) -> float:
        return sum(estimate.low for estimate in self.known)

    @property
    def high(self) -> float:
        return sum(estimate.high for estimate in self.known)


def estimate_suite(suite: Suite) -> Estimates:
    """Estimate a whole run without planning it."""
    jobs = [Job(case=case, model=model, repeat=1) for model in suite.models for case in suite.cases]
    return estimate_jobs(jobs, suite.settings, multiplier=suite.settings.repeats)


def estimate_plan(plan: Plan) -> Estimates:
    return estimate_jobs(plan.iter_jobs(), plan.suite.settings)


def estimate_jobs(
    jobs: Iterable[Job], settings: SuiteSettings, *, multiplier: float = 1
) -> Estimates:
    """Estimate each model that may be called, with its variants together."""
    embeddings = settings.embeddings_model
    by_simulated_user: dict[str, list[Job]] = {}
    similar_jobs = []
    by_model: dict[str, list[Job]] = {}
    for job in jobs:
        if job.cached_reply is None or job.case.repair:
            by_model.setdefault(job.model.base_name, []).append(job)
        if job.cached_reply is None and job.case.simulated_user:
            by_simulated_user.setdefault(job.case.simulated_user["model"], []).append(job)
        if embeddings and similar.list_similar_checks(job.case):
            similar_jobs.append(job)
    results = [(calls[0].model, _estimate_model(calls, multiplier)) for calls in by_model.values()]
    for name, user_jobs in by_simulated_user.items():
        model = Model(**settings.simulated_users[name])
        user_calls = [_build_simulated_user_job(job, model) for job in user_jobs]
        results.append((model, _estimate_model(user_calls, multiplier)))
    if embeddings and similar_jobs:
        results.append((embeddings, _estimate_embeddings(similar_jobs, embeddings, multiplier)))
    return Estimates(
        known=[estimate for _, estimate in results if estimate],
        unknown=[model for model, estimate in results if estimate is None],
    )


def _build_simulated_user_job(job: Job, model: Model) -> Job:
    """Return a conversation of the same size as the one that the simulated user of `job` has."""
    messages = build_user_request(job.case, [], model).messages
    turns = [""] * (job.case.max_turn_count - len(job.case.turns) - 2)
    return Job(case=Case(id=job.case.id, messages=messages, turns=turns), model=model, repeat=1)


def _estimate_embeddings(jobs: Sequence[Job], model: Model, multiplier: float) -> Estimate | None:
    """Estimate the embeddings. The maximum assumes that no reply or target text is repeated."""
    rates = get_rates(model, input_tokens=0)
    if rates is None:
        return None
    sample = draw_sample(jobs)
    max_tokens = 0
    for job in sample:
        max_tokens += _estimate_max_reply_tokens(build_request(job.case, job.model))
        target_size = sum(map(_measure_size, similar.list_targets(job.case)))
        max_tokens += target_size // _MIN_BYTES_PER_TOKEN
    usd_per_sampled_token = rates.input / 1e6 * multiplier * len(jobs) / len(sample)
    return Estimate(
        model=model,
        low=len(sample) * _SHORT_REPLY_TOKENS * usd_per_sampled_token,
        high=max_tokens * usd_per_sampled_token,
        has_uncapped_replies=False,
    )


def draw_sample(calls: Sequence[CallT]) -> list[CallT]:
    # Random rather than every nth call, since datasets can be periodic. The seed makes it stable.
    return Random(0).sample(calls, k=min(len(calls), _SAMPLE_SIZE))


def _estimate_model(jobs: Sequence[Job], multiplier: float) -> Estimate | None:
    sample = draw_sample(jobs)
    low = 0.0
    high = 0.0
    has_uncapped_replies = False
    for job in sample:
        request = build_request(job.case, job.model)
        min_cost = _estimate_min_cost(request)
        max_cost = estimate_max_cost(request)
        if min_cost is None or max_cost is None:
            return None
        if job.cached_reply is None:
            low += min_cost
            high += max_cost + _estimate_later_calls(job.case, request)
        if job.case.repair and job.case.expects_json:
            # A repair request sends the reply back as input.
            reply_tokens = _estimate_max_reply_tokens(request)
            high += estimate_max_cost(request, extra_input_tokens=reply_tokens) or 0
        if max_cost and _get_token_cap(request) is None:
            has_uncapped_replies = True
    scale = multiplier * len(jobs) / len(sample)
    return Estimate(
        model=jobs[0].model,
        low=low * scale,
        high=high * scale,
        has_uncapped_replies=has_uncapped_replies,
    )


def _estimate_later_calls(case: Case, request: Request) -> float:
    """Return the maximum cost of the calls after the first, each of which resends the steps."""
    later_call_count = case.max_call_count - 1
    if not later_call_count:
        return 0
    added_size = _measure_size(case.tool_handlers) + max(map(_measure_size, case.turns), default=0)
    tokens_per_step = _estimate_max_reply_tokens(request) + added_size // _MIN_BYTES_PER_TOKEN
    mean_added_tokens = tokens_per_step * case.max_call_count // 2
    return later_call_count * (
        estimate_max_cost(request, extra_input_tokens=mean_added_tokens) or 0
    )


def estimate_max_cost(
    request: Request, *, extra_input_tokens: int = 0, completion: Completion | None = None
) -> float | None:
    """Return the maximum cost of one call, using any token counts that `completion` reports."""
    completion = completion or Completion()
    size, attachments = _measure_prompt(request)
    input_tokens = size // _MIN_BYTES_PER_TOKEN + extra_input_tokens
    input_tokens += _TOKENS_PER_REQUEST
    input_tokens += len(request.messages) * _TOKENS_PER_MESSAGE
    input_tokens += attachments * _TOKENS_PER_ATTACHMENT
    if request.tools:
        input_tokens += _TOKENS_FOR_TOOLS
    reply_tokens = _measure_size(completion.reasoning + completion.output) // _MIN_BYTES_PER_TOKEN
    output_tokens = max(reply_tokens, _estimate_max_reply_tokens(request))
    usage = TokenUsage(
        input_tokens=completion.input_tokens or input_tokens,
        output_tokens=completion.output_tokens or output_tokens,
    )
    return usage.compute_cost_usd(request.model, request.params)


def _estimate_min_cost(request: Request) -> float | None:
    if get_rates(request.model, input_tokens=0, params=request.params) is None:
        return None
    size, _ = _measure_prompt(request)
    usage = TokenUsage(
        input_tokens=max(1, size // _MAX_BYTES_PER_TOKEN),
        output_tokens=min(_SHORT_REPLY_TOKENS, _estimate_max_reply_tokens(request)),
    )
    return usage.compute_cost_usd(request.model, request.params)


def _estimate_max_reply_tokens(request: Request) -> int:
    return _get_token_cap(request) or LONG_REPLY_TOKENS


def _get_token_cap(request: Request) -> int | None:
    cap = get_token_cap(request.params)
    if cap and request.model.api == "responses":
        return max(cap, find_preset(request.model).min_max_output_tokens)
    return cap


def _measure_prompt(request: Request) -> tuple[int, int]:
    """Return the byte count of the request's text, and the number of non-text parts."""
    size = _measure_size(request.tools) + _measure_size(request.params.get("response_format"))
    attachments = 0
    for message in request.messages:
        size += _measure_size(message.tool_calls)
        for part in message.content:
            if isinstance(part, TextPart):
                size += _measure_size(part.text)
            else:
                attachments += 1
    return size, attachments


def _measure_size(value: Any) -> int:
    if not value:
        return 0
    text = value if isinstance(value, str) else to_json(value)
    return len(text.encode(errors="replace"))
