"""The list of migrations. The latest format's module has the current tables and views.

Migrations are only ever appended, so that a released file opens in every later release.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x54554945  # "TUIE"
# The number of migrations. It is kept in the file's header, where an older release finds it.
VERSION = 3

# Yields the run ids that it is given, and reports how many have been migrated.
ProgressTracker = Callable[[Sequence[int]], Iterable[int]]


def _execute_script(db: "Database", script: str) -> None:
    # Statement by statement, since executescript() would commit half a migration.
    for statement in script.split(";\n\n"):
        db.execute(statement)


def apply_migrations(
    connection: sqlite3.Connection, track_progress: ProgressTracker = iter
) -> None:
    """Apply the pending migrations. Their names are stored in the database, and must not change."""
    # Imported here, since it would add a third to the startup time of every command.
    from sqlite_utils import Database, Migrations

    from tui_eval.storage.migrations import format_1, format_2, format_3, format_3_rows

    migrations = Migrations("tui_eval")

    @migrations()
    def create_tables(db: Database) -> None:
        _execute_script(db, format_1.SCHEMA_SQL)
        db.execute(f"pragma application_id = {APPLICATION_ID}")
        db.execute("pragma user_version = 1")

    @migrations()
    def grade_in_context(db: Database) -> None:
        _execute_script(db, format_2.SCHEMA_SQL)
        format_2.move_to_contexts(db)
        db.execute("pragma user_version = 2")

    @migrations()
    def share_rows_between_runs(db: Database) -> None:
        _execute_script(db, format_3.TABLES_SQL)
        run_ids = [run_id for (run_id,) in db.execute("select id from runs order by id")]
        format_3_rows.move_rows(db.conn, track_progress(run_ids))
        _execute_script(db, format_3.VIEWS_SQL)
        db.execute("pragma user_version = 3")

    migrations.apply(Database(connection, execute_plugins=False))
