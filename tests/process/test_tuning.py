"""The process-wide settings that the command makes."""

import resource


def test_the_command_increases_the_open_file_limit_up_to_the_hard_limit(user, monkeypatch):
    new_limits = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 4096))
    monkeypatch.setattr(resource, "setrlimit", lambda _, limits: new_limits.append(limits))
    user.run(["Hi"])
    assert new_limits == [(4096, 4096)]
