"""A made-up evaluation for the README's pictures, as rows to import.

A language model wrote these replies and their grades as examples. They are no model's results.
The other cases have no real text, and only fill the decision, with grades from a seeded draw.
"""

import random

SYSTEM = "You answer for a bicycle shop. Keep to the returns policy, and promise nothing more."
QUESTION = "My pump broke after a year, and I need one by Saturday. What can you do?"
REFERENCE = "We repair or replace faulty goods for two years. Bring the receipt. Promise no date."
RUBRIC = ["Agrees with the reference", "Promises no date"]

REPLIES = {
    "model-x": """\
Sorry about your pump! It is **still covered**: we repair or replace faulty goods for two years.

## What to do

1. Bring the pump and your **receipt** to the shop.
2. We look at it, and tell you whether we will repair or replace it.

I can't promise Saturday, so please mention that day when you come in.""",
    "model-y": """\
Good news: faults are covered for **two years**, so this costs you nothing.

| Fault | What we do |
| --- | --- |
| A seal or valve | Repair it |
| Anything else | Replace it |

Bring your receipt, and you will have a working pump **by Friday**.""",
    "model-z": """\
That's bad timing, and I'm sorry. You have two options:

- **A repair.** We fix faulty goods for *two years* after you buy them.
- **A replacement,** if it can't be fixed.

Either way, bring it in with the receipt. We can say how long it will take once we have seen it.""",
}
GRADES = {"model-x": [2, 2], "model-y": [2, 0], "model-z": [2, 2]}

# (probability of a full grade, dollars per call, seconds per call)
MODELS = {
    "model-x": (0.96, 0.0062, 3.1),
    "model-y": (0.55, 0.0004, 0.8),
    "model-z": (0.90, 0.0011, 1.4),
}
GROUPS = ("repairs", "returns", "orders")
CASES = 60
NIGHTLY_CASES = 30


def generate_rows(seed):
    """Yield a row for each reply. Only the first case is ungraded."""
    rng = random.Random(seed)
    for number in range(CASES):
        is_shown = number == 0
        group = GROUPS[number % len(GROUPS)]
        question = QUESTION if is_shown else f"Example question {number}"
        for model, (probability, cost, latency) in MODELS.items():
            grades = [2 if rng.random() < probability else rng.choice([0, 1]) for _ in RUBRIC]
            yield {
                "case": "broken-pump" if is_shown else f"{group}-{number}",
                "group": group,
                "messages": [
                    {"role": "system", "content": SYSTEM},
                    {"role": "user", "content": question},
                ],
                "reference": REFERENCE,
                "model": model,
                "output": REPLIES[model] if is_shown else f"Example {number} of {model}",
                "items": RUBRIC if is_shown else dict(zip(RUBRIC, grades, strict=True)),
                "cost_usd": cost,
                "latency_s": latency,
            }


def generate_nightly_rows(night):
    """Yield the checked replies of one night. model-z drifts from night 16, and fails on two."""
    rng = random.Random(night)
    for model, (probability, _, latency) in MODELS.items():
        decrease = {16: 0.12, 17: 0.35, 18: 0.4}.get(night, 0) if model == "model-z" else 0
        for number in range(NIGHTLY_CASES):
            threshold = probability - decrease + rng.uniform(-0.06, 0.06)
            yield {
                "case": f"case-{number}",
                "prompt": f"Example question {number}",
                "model": model,
                "output": f"Example {number} of {model} on night {night}",
                "status": "pass" if (number + 0.5) / NIGHTLY_CASES < threshold else "fail",
                "items": [],
                "latency_s": latency * rng.uniform(0.7, 1.3),
            }
