"""The failed cases that a high mean score could hide."""

from functools import cached_property

from tui_eval.analysis.grades import list_item_grades
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.reply import FAIL


class FailedCases:
    """Each list is computed on first access."""

    def __init__(self, run_results: RunResults) -> None:
        self._run_results = run_results

    @cached_property
    def critical_failures(self) -> dict[str, list[str]]:
        """By model, the cases in which a person gave 0 on a critical item."""
        by_model: dict[str, list[str]] = {}
        for case in self._run_results.cases:
            for model in self._find_models_with_critical_failure(case):
                by_model.setdefault(model, []).append(case.id)
        return by_model

    def _find_models_with_critical_failure(self, case: CaseSummary) -> set[str]:
        critical_items = [item for item in case.rubric if item.critical]
        models: set[str] = set()
        if not critical_items:
            return models
        for result in self._run_results.results_by_case[case.id]:
            for grades in self._run_results.human_grades:
                if 0 in list_item_grades(critical_items, result.reply_hash, grades):
                    models.add(result.model)
        return models

    @cached_property
    def always_failing(self) -> dict[str, list[str]]:
        """By model, the cases that it failed in each of several repeats."""
        by_model = {}
        for model, case_ids in self._failing.items():
            replies_by_case = self._run_results.scored_by_model[model]
            repeated = [case_id for case_id in case_ids if len(replies_by_case[case_id]) > 1]
            if repeated:
                by_model[model] = repeated
        return by_model

    @cached_property
    def failed_by_all(self) -> list[str]:
        """The ids of the cases that all of several models failed. The case itself may be wrong."""
        models = self._run_results.run.model_names
        if len(models) < 2:
            return []
        by_model = [set(self._failing.get(model, [])) for model in models]
        return sorted(set.intersection(*by_model))

    def list_wrong(self, model: str) -> list[str]:
        """List the cases in which every reply of `model` failed a check or scored 0."""
        return self._failing.get(model, [])

    def list_avoidable(self, model: str) -> list[str]:
        """List the cases of `list_wrong` in which every reply of another model scored 1."""
        rivals = self._run_results.scored_by_model.values()
        return [
            case_id
            for case_id in self.list_wrong(model)
            if any(
                case_id in by_case and all(reply.score == 1 for reply in by_case[case_id])
                for by_case in rivals
            )
        ]

    @cached_property
    def _failing(self) -> dict[str, list[str]]:
        """By model, the cases in which every reply failed a check or scored 0.

        A case with a lost reply is excluded, since that reply might have passed.
        """
        by_model: dict[str, list[str]] = {}
        for model, by_case in self._run_results.scored_by_model.items():
            for case_id, scored in by_case.items():
                for reply in scored:
                    if reply.result.status != FAIL and reply.score != 0:
                        break
                else:
                    by_model.setdefault(model, []).append(case_id)
        return by_model
