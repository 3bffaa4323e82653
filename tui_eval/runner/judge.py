"""Grade replies with a model. An unparsable judgement is an error, never a grade of 0."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tui_eval.analysis.grades import list_original_grades
from tui_eval.checks.json.parsing import extract_json, format_json_value
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import GradeEvent, Grader
from tui_eval.domain.judge import JudgeConfig
from tui_eval.domain.reply import Status
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource, SuiteSettings
from tui_eval.domain.text import Json, fix_surrogates, format_one_line
from tui_eval.process.environment import GENERIC_KEY
from tui_eval.providers.apis.selection import reject_untranslatable
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.keys import get_key
from tui_eval.providers.request import build_request
from tui_eval.providers.routing import Environment, check_stored_hosts, route_models
from tui_eval.runner.costs.budget import CostBudget
from tui_eval.runner.costs.estimate import Estimates, draw_sample, estimate_jobs
from tui_eval.runner.judge_prompt import (
    JudgeQuestion,
    build_judge_case,
    build_question,
    build_task_text,
)
from tui_eval.runner.planner import Job
from tui_eval.runner.progress import ModelProgress, Progress
from tui_eval.runner.workers import JobUpdate, run_jobs
from tui_eval.storage import grades, judges, replies, stored_cases
from tui_eval.storage.database import Store

_VALID_GRADES = (0, 1, 2, "0", "1", "2")
# Each costs a scan of the rest of the answer.
_MAX_BRACE_COUNT = 200


def route_judge(
    run: Run, options: RunOptions, environment: Environment, *, entry: Model | None = None
) -> Model:
    """Route `entry`, or else the model in `options`, or else the suite's judge.

    If it is one of the run's own models, it keeps that model's address and key, but not its
    system prompt or parameters.
    """
    suite_judge = run.settings.judge_model
    if not entry and suite_judge and list(options.models) in ([], [suite_judge.name]):
        entry = suite_judge
    if not entry and not options.models:
        raise InputError(f"the suite of run {run.id} had no 'judge'. Name a model with -m.")
    reusable: tuple[Model, ...] = ()
    if entry:
        if options.base_url and options.base_url.strip() != entry.base_url:
            # Its key and headers are meant for its own host.
            entry = replace(
                entry, base_url=options.base_url, api_key_env=GENERIC_KEY, headers={}, preset=""
            )
        reusable = (entry,)
        options = replace(options, models=[entry.name], params=entry.params | options.params)
    elif run.source == RunSource.RUN and not options.base_url:
        reusable = tuple(_without_variant(model) for model in run.models)
    return route_judge_model(reusable, options, environment)


def route_judge_model(
    known_models: Sequence[Model], options: RunOptions, environment: Environment
) -> Model:
    """Route the one model in `options`, which may be the name of one of `known_models`."""
    [model] = route_models(known_models, options, environment)
    if model.is_application:
        raise InputError(
            f"{model.name} is an application, so it cannot be the judge. Name a model at a server."
        )
    if model.base_url != options.base_url.strip():
        check_stored_hosts([model], environment)
    return replace(model, system="", params=options.params)


def _without_variant(model: Model) -> Model:
    return replace(model, name=model.base_name, variant="", variant_templates={})


def list_ungraded_questions(
    store: Store, run: Run, judge: Grader, *, only_graded: bool = False
) -> list[JudgeQuestion]:
    """List each item of each distinct reply that `judge` has not graded, in any run.

    With `only_graded`, skip the replies that no person has graded.
    """
    by_grader = grades.load_grades_by_grader(store, run.id)
    graded = by_grader.get(judge, {})
    people = list_original_grades(by_grader)
    questions = {}
    for case in stored_cases.iter_cases(store, run.id):
        if not case.rubric:
            continue
        for reply in replies.iter_replies(store, run.id, case=case.id):
            if reply.outcome.status == Status.ERROR:
                continue
            if only_graded and not any(
                reply.reply_hash in person.get(item.text, ())
                for person in people
                for item in case.rubric
            ):
                continue
            for item in case.rubric:
                if reply.reply_hash not in graded.get(item.text, ()):
                    questions[reply.reply_hash, item.text] = build_question(case, reply, item.text)
    return list(questions.values())


def _parse_judgement(completion: Completion, question: JudgeQuestion) -> tuple[int, str]:
    """Return the grade and its reason. Raise ValueError if the completion has no valid grade."""
    if completion.error is not None:
        raise ValueError(completion.error)
    if completion.truncated:
        raise ValueError(
            f"truncated at the token cap: {format_one_line(completion.answer, limit=120)}"
        )
    fields = _find_judgement(completion.answer, question)
    grade = fields.get("grade")
    if isinstance(grade, bool) or grade not in _VALID_GRADES:
        problem = "no grade of 0, 1 or 2 in the judge's output"
        raise ValueError(f"{problem}: {format_one_line(completion.answer, limit=120)}")
    reason = fields.get("reason", "")
    if not isinstance(reason, str):
        reason = format_json_value(reason, limit=500)
    return int(grade), fix_surrogates(reason)


def _find_judgement(answer: str, question: JudgeQuestion) -> Json:
    """Return the judge's JSON object, ignoring quoted ones. Without one, `answer` is the grade."""
    input_text = _remove_whitespace(build_task_text(question.case) + question.reply_text)
    judgements = [
        fields
        for fields, text in _iter_json_objects(answer)
        if "grade" in fields and _remove_whitespace(text) not in input_text
    ]
    if not judgements:
        return {"grade": answer.strip()}
    different_grades = {str(fields["grade"]) for fields in judgements}
    if len(different_grades) > 1:
        raise ValueError(
            f"several different grades in the answer: {format_one_line(answer, limit=120)}"
        )
    return judgements[0]


def _iter_json_objects(answer: str) -> Iterator[tuple[Json, str]]:
    """Yield each outermost JSON object, with its text."""
    rest = answer
    for _ in range(_MAX_BRACE_COUNT):
        if "{" not in rest:
            return
        rest = rest[rest.index("{") :]
        found = extract_json(rest)
        if found is None or found.span[0] > 0:
            rest = rest[1:]
            continue
        _, end = found.span
        yield found.value, rest[:end]
        rest = rest[end:]
    raise ValueError("too many braces in the answer to find its grade")


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


class JudgeExecution:
    def __init__(
        self,
        store: Store,
        run: Run,
        config: JudgeConfig,
        environment: Environment,
        questions: list[JudgeQuestion],
        *,
        budget: CostBudget | None,
    ) -> None:
        self._store = store
        self._run = run
        self.config = config
        self.model = model = config.model
        self.grader = config.grader
        self._questions = questions
        questions_by_case = {question.case.id: question for question in questions}
        with_attachments = [entry for entry in questions_by_case.values() if entry.case.attachments]
        reject_untranslatable(list(map(self._build_case, with_attachments)), [model])
        self._caller = Endpoint(model, get_key(model, environment))
        model_progress = ModelProgress(
            caller=self._caller,
            concurrency=model.concurrency or 1,
            total=len(questions),
        )
        self.progress = Progress({model.name: model_progress}, budget=budget)
        # One error message per question that got no grade.
        self.error_messages: list[str] = []
        self._answered_count = 0

    @property
    def is_down(self) -> bool:
        """Whether a call failed or was not made, or no answer had a grade."""
        total = self.progress.total
        return self._answered_count < total or 0 < total == len(self.error_messages)

    def estimate(self) -> Estimates:
        sample = draw_sample(self._questions)
        jobs = [
            Job(case=self._build_case(question), model=self.model, repeat=1) for question in sample
        ]
        return estimate_jobs(
            jobs, SuiteSettings(), multiplier=len(self._questions) / max(1, len(sample))
        )

    async def make_calls(self) -> None:
        with self._store.open_connection(timeout=0) as store:
            await run_jobs(
                {self.model.name: self._questions},
                run_job=self._run_job,
                save=partial(self._save_grades, store),
                progress=self.progress,
            )

    def _save_grades(self, store: Store, events: Sequence[GradeEvent]) -> None:
        """Save the configuration with its grades, so that one without any is not a version."""
        with store.begin_write():
            if events:
                judges.save_config(store, self.config)
            grades.add_grades(store, events)

    async def _run_job(self, question: JudgeQuestion) -> AsyncIterator[JobUpdate[GradeEvent]]:
        if not self.progress.has_remaining_budget():
            return
        request = build_request(self._build_case(question), self.model)
        completion = await self._caller.complete(request)
        if completion is not self._caller.fatal_failure:
            self.progress.count_cost(request, completion)
        if completion.error is None:
            self._answered_count += 1
        try:
            grade, reason = _parse_judgement(completion, question)
        except ValueError as error:
            self.error_messages.append(f"{question.case.id}: {error}")
            yield JobUpdate(value=None, failed=True)
            return
        entry = GradeEvent(
            reply_hash=question.reply_hash,
            item=question.item,
            grader=self.grader,
            grade=grade,
            at=time.time(),
            reason=reason,
            run_id=self._run.id,
        )
        yield JobUpdate(value=entry)

    def _build_case(self, question: JudgeQuestion) -> Case:
        return build_judge_case(question, self.config, scale=self._run.settings.scale)
