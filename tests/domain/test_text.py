from tui_eval.domain.text import compute_hash


def test_identities_never_change():
    messages = [{"role": "user", "content": "é"}]
    assert compute_hash(messages, [], None) == "4cb033d2de2d10a0c47eda78"
