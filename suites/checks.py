"""The Python checks of model-swap.yaml."""


def three_bullets(reply: str) -> tuple[bool, str]:
    lines = reply.strip().splitlines()
    bullets = sum(line.startswith("- ") for line in lines)
    return len(lines) == bullets == 3, f"{bullets} of {len(lines)} lines start with '- '"
