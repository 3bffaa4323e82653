# Does asking for brevity cost accuracy? A policy from a file, references, and two variants.
#   tui-eval run suites/returns.yaml -m ollama/llama3.2
defaults:
  system: file://returns-policy.md
variants:
  plain: {}
  brief: {system: "{{ system }}\n\nAnswer in at most two sentences."}
cases:
  - id: returns
    prompt: "{{ question }}"
    reference: "{{ ideal }}"
    rubric:
      - {text: Agrees with the reference, critical: true}
      - Polite and easy to follow
    checks:
      - contains_any: "{{ must_say | default([]) }}"
    dataset:
      - id: late
        question: I bought a lamp six weeks ago and never opened it. Can I bring it back?
        ideal: Sorry, no. Unused goods can be returned only within 30 days.
        must_say: ["30", thirty]
      - id: helmet
        question: The helmet that I bought yesterday is too small. Can I have my money back?
        ideal: Sorry, no. A helmet can be returned only if it is faulty.
      - id: faulty
        question: My pump broke after a year. What can you do?
        ideal: If it is faulty we will repair or replace it, as we do for two years.
        must_say: [repair, replace]
      - id: cash
        question: I paid by card. Can I have the refund in cash today?
        ideal: No. It goes back to your card, which takes up to five working days.
