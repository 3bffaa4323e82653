"""Check that an export may overwrite a file: never an input, and never unsaved work."""

from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run, RunSource
from tui_eval.formats.atomic_write import create_scratch_directory
from tui_eval.reports.renderers.checksum import detect_replies_suffix, is_unchanged_export
from tui_eval.reports.renderers.write import check_target
from tui_eval.storage.database import Store


def check_overwrite(path: Path, store: Store, run: Run, *, importable: bool) -> None:
    """Raise InputError if an export of `run` must not replace `path`.

    `importable` is whether the new export can be imported.
    """
    # Even if an imported file is an export, the run has other files' replies too.
    for imported in map(Path, run.options.imported_files):
        if path.exists() and imported.exists() and path.samefile(imported):
            raise _create_error(path, "it was imported into this run")
    check_target(path)
    if not path.exists():
        return
    if reason := _explain_data_loss(path, store, importable=importable):
        raise _create_error(path, reason)
    if _is_suite_input(path, run):
        raise _create_error(path, f"{run.path} reads it")


def _create_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} was not overwritten, because {reason}. Choose another name, or add --force."
    )


def _is_suite_input(path: Path, run: Run) -> bool:
    """An earlier export may have become a dataset or a file:// of the run's suite."""
    if run.source != RunSource.RUN:
        return False
    from tui_eval.suite.loader import load_suite

    try:
        files = load_suite(Path(run.path), run.options).files
    except InputError:
        # A missing or invalid suite has no input files.
        return False
    return any(path.samefile(file) for file in files)


def _explain_data_loss(path: Path, store: Store, *, importable: bool) -> str | None:
    """Return None if `path` is an unchanged export, or all of its changes are in `store`."""
    is_unchanged = is_unchanged_export(path)
    suffix = detect_replies_suffix(path)
    if suffix is None:
        if is_unchanged:
            return None
        return "it has been edited, or is not an export by this version of tui-eval"
    if not importable:
        return "it holds replies that can be imported, and this export is a report"

    from tui_eval.importers.edited_exports import find_unsaved_edit, has_unimported_annotations

    with create_scratch_directory() as directory:
        # The reader is selected by suffix, and with --format the real suffix is arbitrary.
        link = directory / f"export{suffix}"
        link.symlink_to(path.resolve())
        if has_unimported_annotations(link, store):
            return (
                "it has rows, columns, outputs, grades or notes that this database lacks. "
                "Import it to keep its grades"
            )
        return None if is_unchanged else find_unsaved_edit(link, store)
