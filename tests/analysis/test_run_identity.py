"""Whether imported replies are a new run, or a copy of the baseline."""

from tests.conftest import build_row


def import_timed_replies(text, *, first_latency):
    return [
        build_row(
            f"c{number}", "app", f"{text} {number}", grade=2, latency_s=first_latency + number
        )
        for number in range(4)
    ]


def test_the_same_text_with_the_same_latencies_is_a_copy(user):
    user.import_rows(import_timed_replies("fine", first_latency=1))
    user.import_rows(import_timed_replies("fine", first_latency=1))
    assert "compared with itself" in user("gate", "--baseline", "1", code=3).stdout


def test_the_same_text_with_other_latencies_is_a_new_run(user):
    user.import_rows(import_timed_replies("fine", first_latency=1))
    user.import_rows(import_timed_replies("fine", first_latency=2))
    assert "Gate: stable" in user("gate", "--baseline", "1").stdout


def test_other_text_with_the_same_latencies_is_a_new_run(user):
    user.import_rows(import_timed_replies("fine", first_latency=1))
    user.import_rows(import_timed_replies("good", first_latency=1))
    assert "Gate: stable" in user("gate", "--baseline", "1").stdout
