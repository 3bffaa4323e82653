import pytest


@pytest.fixture(autouse=True)
def _script_replies(no_edit_delays, server):
    server.script = lambda request: f"{'X' if request.model == 'a' else 'Y'} on {request.prompt}"
