"""The `similar` check: compare the embedding of a reply with that of a target text.

Checks make no network calls, so `run` returns `PENDING_VERDICT`. The runner computes the cosine
later, and `resolve_verdicts` replaces the pending verdict.
"""

import re
from collections.abc import Iterator, Mapping

from tui_eval.checks.answer import has_visible_text
from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Outcome, Verdict
from tui_eval.domain.text import Json

NAME = "similar"
# The key of a stored check that holds the embeddings model.
EMBEDDINGS_MODEL_KEY = "embeddings"
PENDING_VERDICT = Verdict.crashed(
    NAME,
    "similar is waiting for its embeddings. If the run has ended, --resume fetches them",
)

# By target text: the cosine, or an error message.
Cosines = Mapping[str, float | str]

# The cosine is rounded before comparison, so that the displayed value decides the verdict.
_COSINE_DECIMALS = 3
_COSINE_IN_DETAIL = re.compile(r"cosine (-?\d\.\d+),")


def validate(check: Json, context: LoadContext) -> list[Json]:
    raw_value = check[NAME]
    if not 0 < raw_value["at_least"] <= 1:
        raise InputError(
            f"'at_least' is a cosine, so it must be in (0, 1], got {raw_value['at_least']}."
        )
    if "to" in raw_value and not has_visible_text(raw_value["to"]):
        raise InputError(
            "the 'to' of similar is empty. Set it or, if it is optional, "
            "add | default('') to its template."
        )
    # Convert to float, so that 1 and 1.0 hash to the same check.
    return [{NAME: raw_value | {"at_least": float(raw_value["at_least"])}}]


def run(check: Json, reply: ReplyToCheck) -> Verdict:
    if has_visible_text(reply.answer_text):
        return PENDING_VERDICT
    return Verdict.failed(NAME, "the reply has no text to compare")


def list_similar_checks(case: Case) -> list[Json]:
    return [check for check in case.checks if NAME in check]


def has_pending_verdict(outcome: Outcome) -> bool:
    return PENDING_VERDICT in outcome.verdicts


def list_targets(case: Case) -> list[str]:
    """Return the target texts of the case's `similar` checks."""
    return [check[NAME]["to"] for check in list_similar_checks(case)]


def resolve_verdicts(case: Case, outcome: Outcome, cosines: Cosines) -> Iterator[Verdict]:
    """Yield the verdicts of `outcome`, replacing each pending one using `cosines`."""
    checks = iter(list_similar_checks(case))
    for verdict in outcome.verdicts:
        if verdict != PENDING_VERDICT:
            yield verdict
            continue
        expected = next(checks)[NAME]
        yield _build_verdict(cosines[expected["to"]], at_least=expected["at_least"])


def _build_verdict(cosine: float | str, *, at_least: float) -> Verdict:
    if isinstance(cosine, str):
        return Verdict.crashed(NAME, f"the similar check crashed: {cosine}")
    cosine_label = f"cosine {cosine:.{_COSINE_DECIMALS}f}"
    if round(cosine, _COSINE_DECIMALS) < at_least:
        return Verdict.failed(NAME, f"{cosine_label}, under {at_least:g}")
    detail = f"{cosine_label}, at least {at_least:g}"
    return Verdict(check=NAME, passed=True, score=1.0, detail=detail)


def find_cached_cosines(case: Case, *, old_case: Case, old_outcome: Outcome) -> Cosines | None:
    """Return the cosines for `case` from the reply's `old_outcome`, or None if any is missing."""
    old_verdicts = [verdict for verdict in old_outcome.verdicts if verdict.check == NAME]
    cached_cosines = {}
    # Not strict: a reply that the provider rejected has no verdicts for its checks.
    for check, verdict in zip(list_similar_checks(old_case), old_verdicts, strict=False):
        if cosine_match := _COSINE_IN_DETAIL.match(verdict.detail):
            cached_cosines[_get_comparison_key(check)] = float(cosine_match[1])
    cosines = {}
    for check in list_similar_checks(case):
        cosine = cached_cosines.get(_get_comparison_key(check))
        if cosine is None:
            return None
        cosines[check[NAME]["to"]] = cosine
    return cosines


def _get_comparison_key(check: Json) -> tuple[str, str]:
    return check[EMBEDDINGS_MODEL_KEY], check[NAME]["to"]
