"""Try new instructions for the judge on the replies that people have graded."""

from contextlib import ExitStack
from dataclasses import dataclass

from tui_eval.domain.judge import JudgeConfig
from tui_eval.domain.suite import Run, RunOptions
from tui_eval.domain.text import format_count
from tui_eval.process.environment import load_variables
from tui_eval.reports.spending import format_total_line
from tui_eval.runner.judge import JudgeExecution
from tui_eval.runner.progress import Progress
from tui_eval.services.execution import format_consent_question
from tui_eval.services.judge import prepare_judge
from tui_eval.storage.database import Store


@dataclass(frozen=True, kw_only=True)
class JudgeTrial:
    execution: JudgeExecution
    # It names the host, the key and the cost. The user must agree to it before any call.
    question: str
    # The version's lock, which `make_calls` releases.
    lock: ExitStack

    @property
    def progress(self) -> Progress:
        return self.execution.progress

    async def make_calls(self) -> None:
        with self.lock:
            await self.execution.make_calls()


def prepare_trial(
    store: Store, run: Run, config: JudgeConfig | None, instructions: str
) -> JudgeTrial:
    """Plan the calls of `config` with `instructions`. Without `config`, use the suite's judge."""
    with ExitStack() as exit_stack:
        prepared = prepare_judge(
            exit_stack,
            store,
            run,
            options=RunOptions(),
            budget=None,
            # The trial's own question is asked for every host.
            confirm=lambda _: True,
            model=config.model if config else None,
            instructions=instructions,
            example_count=config.example_count if config else None,
            only_graded=True,
        )
        execution = prepared.execution
        calls = format_count(execution.progress.total, "call")
        lines = [
            format_consent_question(calls, [execution.model], load_variables()),
            f"{execution.model.name} judges only the replies that a person has graded.",
            format_total_line(prepared.estimates) or "Cost: none listed for this local model.",
            *prepared.warnings,
        ]
        return JudgeTrial(
            execution=execution, question="\n\n".join(lines), lock=exit_stack.pop_all()
        )
