"""Read files into a scratch database, from which they can be copied in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.suite import Run, Suite
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.formats.columns import FileRow
from tui_eval.importers.builder.metadata import MetadataIndex
from tui_eval.importers.builder.run import RunBuilder
from tui_eval.importers.flags import KNOWN_COLUMNS, ImportFlags
from tui_eval.importers.source import SourceFile, Sources
from tui_eval.storage import replies
from tui_eval.storage.database import Store
from tui_eval.storage.transfer.staging import create_scratch_store


class StagedFile(NamedTuple):
    scratch: Store
    run: Run
    files: list[SourceFile]
    columns: list[str]
    # The columns that no field reads.
    ignored_columns: list[str]
    # The names that `notices` reports as kept in the metadata, or as left out of it.
    metadata_names: set[str]
    # Grades and notes given in another context than their case has in the new run.
    outdated_count: int
    # Other messages for the user about how the files were read.
    notices: list[str]


@contextmanager
def stage_files(
    *paths: Path,
    flags: ImportFlags | None = None,
    suite: Suite | None = None,
    existing: Store | None = None,
    wrap_rows: Callable[[Iterator[FileRow]], Iterator[FileRow]] = iter,
) -> Iterator[StagedFile]:
    """Stage `paths` as the only run of a temporary database.

    `existing` is queried for cases that already have grades. `wrap_rows` may count or filter the
    rows.
    """
    flags = flags or ImportFlags()
    sources = Sources(paths, flags=flags, suite=suite, existing=existing)
    metadata = MetadataIndex(suite=suite, reads_other_columns="metadata" not in flags.headings)
    with create_scratch_store() as scratch:
        builder = RunBuilder(sources, scratch, suite=suite, existing=existing, metadata=metadata)
        run = builder.build(wrap_rows)
        grade_notices = sources.translator.validate(sources.path)
        check_notices = []
        if suite and suite.settings.embeddings:
            check_notices = _run_similarity_checks(scratch, run, suite)
        ignored_columns = [name for name in builder.columns if name not in KNOWN_COLUMNS]
        for table in sources.tables.values():
            ignored_columns += table.ignored_columns
        yield StagedFile(
            scratch=scratch,
            run=run,
            files=sources.files,
            columns=list(builder.columns),
            ignored_columns=list(dict.fromkeys(ignored_columns)),
            metadata_names={*metadata.columns, *metadata.exclusions},
            outdated_count=builder.outdated_count,
            notices=[
                *_iter_file_notices(sources, builder),
                *grade_notices,
                *metadata.iter_notices(),
                *_iter_missing_reply_notices(run, builder, suite=suite),
                *check_notices,
            ],
        )


def _run_similarity_checks(scratch: Store, run: Run, suite: Suite) -> list[str]:
    """Finish the pending `similar` checks, and return a notice if any of them crashed."""
    from tui_eval.checks.kinds import similar
    from tui_eval.process.environment import load_variables
    from tui_eval.runner.embeddings.similarity import finish_similar_checks

    pending_replies = (
        reply
        for case in suite.cases
        for reply in list(replies.iter_replies(scratch, run.id, case=case.id))
        if similar.has_pending_verdict(reply.outcome)
    )
    errors = []
    for batch in finish_similar_checks(pending_replies, suite=suite, environment=load_variables()):
        replies.save_replies(scratch, run.id, batch)
        for reply in batch:
            for verdict in reply.outcome.verdicts:
                if verdict.check == similar.NAME and verdict.passed is None:
                    errors.append(verdict.detail)
    if not errors:
        return []
    checks = format_count(len(errors), "check")
    return [f"{checks} got no cosine similarity. Import again to retry. First error: {errors[0]}"]


def _iter_file_notices(sources: Sources, builder: RunBuilder) -> Iterator[str]:
    yield from sources.notices
    for path, table in sources.tables.items():
        yield from table.notices
        if table.skipped_lines:
            rows = format_count(len(table.skipped_lines), "row")
            lines = join_truncated([str(line) for line in sorted(table.skipped_lines)])
            yield f"Left out {rows} of {path} with no answer, on line {lines}."
    for model, files in builder.models.files_by_model.items():
        if len(files) > 1:
            paths = join_truncated([str(file.path) for file in sources.files if file in files])
            yield f"The replies of {model} come from several files: {paths}."


def _iter_missing_reply_notices(
    run: Run, builder: RunBuilder, *, suite: Suite | None
) -> Iterator[str]:
    for model, count in builder.missing_reply_counts.items():
        missing = format_count(
            count, "reply is missing, and counts", "replies are missing, and count"
        )
        yield f"{model}: {missing} as lost."
    incomplete_models = [
        model for model in run.model_names if builder.replies.case_counts[model] < run.case_count
    ]
    if incomplete_models:
        yield f"Not every case has a reply from {join_truncated(incomplete_models)}."
    if suite and len(suite.cases) > run.case_count:
        cases = format_count(len(suite.cases) - run.case_count, "case")
        yield f"The run leaves out {cases} of the suite, to which there is no reply."
