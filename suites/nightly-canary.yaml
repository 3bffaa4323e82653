# A cheap suite that needs no grading, for `tui-eval gate` every night. Replace its cases with your own.
# yaml-language-server: $schema=../tui_eval/suite/suite.schema.json
repeats: 3
defaults:
  params: {temperature: 0, max_tokens: 60}
gate:
  must_pass: [capital]
cases:
  - {id: capital, group: facts, prompt: "What is the capital of Japan?", checks: [contains: Tokyo]}
  - {id: planet, group: facts, prompt: "Which planet is the largest in the solar system?", checks: [contains: Jupiter]}
  - {id: sum, group: reasoning, prompt: "What is 17 + 25?", checks: [regex: \b42\b]}
  - {id: weekday, group: reasoning, prompt: "Today is Friday. What day was it yesterday?", checks: [contains: Thursday]}
  - {id: one_word, group: format, prompt: Reply with the single word OK., checks: [contains: OK, max_length: 5]}
  - id: json
    group: format
    prompt: 'Reply with only this JSON, filled in: {"animal": "cat", "legs": <number>}'
    expected: {animal: cat, legs: 4}
