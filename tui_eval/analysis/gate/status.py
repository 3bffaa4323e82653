"""The gate's statuses. Their values appear in its report and in the manual."""

from enum import StrEnum


class GateStatus(StrEnum):
    """The members are ordered from worst to best."""

    REGRESSION = "regression"

    # The inconclusive statuses.
    NO_FRESH_RUN = "no fresh run"
    SAME_RUN = "compared with itself"
    JUDGE_DOWN = "judge down"
    NEEDS_GRADING = "needs grading"
    NEEDS_RULING = "needs a ruling"
    UNRELIABLE_JUDGE = "unreliable judge"
    NO_BASELINE = "no baseline"
    OUTAGE = "outage"
    REUSED = "reused replies"
    TOO_DIFFERENT = "too few cases in common"
    MODEL_GONE = "model gone"
    CASES_GONE = "cases gone"
    CASES_REPLACED = "cases replaced"
    CHECKS_CHANGED = "checks changed"
    TRUNCATED_BASELINE = "truncated baseline"

    DRIFT = "drift"
    IMPROVED = "improved"
    STABLE = "stable"

    @property
    def passes(self) -> bool:
        return self in (GateStatus.DRIFT, GateStatus.IMPROVED, GateStatus.STABLE)

    @property
    def rank(self) -> int:
        """The sort key that puts the worst status first."""
        return list(GateStatus).index(self)
