"""No scratch file outlives its process, even after SIGKILL."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.conftest import build_row
from tests.storage.test_migrations import create_old_database
from tests.terminal import TIMEOUT

KILLED_COMMAND = """
import os, pathlib, tui_eval.cli, {module}

def kill_process_group(*_, **__):
    print(len(list(pathlib.Path("scratch").iterdir())), flush=True)
    os.killpg(0, 9)

{module}.{function} = kill_process_group
tui_eval.cli.main()
"""


@pytest.mark.parametrize(
    ("arguments", "module", "function"),
    [
        ("import replies.jsonl --db new.db", "tui_eval.storage.transfer.staging", "copy_run"),
        ("import tui-eval.db --db new.db", "tui_eval.storage.transfer.merge", "merge"),
        ("export --db new.db -o scratch/out.md", "os", "fsync"),
        (
            "export --db new.db -o scratch/out.db",
            "tui_eval.reports.renderers.database_copy",
            "copy_one_run",
        ),
    ],
    ids=["staged import", "migrated snapshot", "text export", "database export"],
)
def test_a_killed_command_leaves_no_scratch_file(user, arguments, module, function):
    create_old_database()
    user.import_rows([build_row("c", "a")], "--db", "new.db")
    scratch = Path("scratch").resolve()
    scratch.mkdir()
    script = KILLED_COMMAND.format(module=module, function=function)
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments.split()],
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        start_new_session=True,
        check=False,
    )
    assert (result.returncode, result.stdout) == (-9, b"1\n"), result.stderr
    deadline = time.monotonic() + TIMEOUT
    while any(scratch.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
