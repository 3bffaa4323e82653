import json
from pathlib import Path

import pytest
import yaml

from tests.checks.helpers import compute_outcome
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import ToolCall, serialize_messages
from tui_eval.domain.suite import Model, RunOptions
from tui_eval.domain.variants import build_messages, with_variants
from tui_eval.importers.suites.promptfoo.nunjucks import render_template
from tui_eval.importers.suites.promptfoo.patterns import build_python_pattern
from tui_eval.suite.loader import load_suite


def convert_config(user, *flags, files=None, **config):
    for name, text in (files or {}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    config = {"prompts": ["Say {{q}}"], "tests": [{"vars": {"q": "hi"}}]} | config
    Path("pf.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    stderr = user("init", "--from", "pf.yaml", *flags).stderr
    return load_suite(Path("suite.yaml"), RunOptions()).suite, stderr


def list_sent_texts(suite):
    columns = with_variants([Model(name="m", model="m")], suite.variants)
    return [
        [message.text for message in build_messages(case, column)]
        for case in suite.cases
        for column in columns
    ]


def build_tests(*assertions, **fields):
    return [{"vars": {"q": "hi"}, "assert": list(assertions), **fields}]


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad"),
    [
        ("contains", "Cork", "in Cork", "in cork"),
        ("contains", " a ", "b a b", "bab"),
        ("contains", "{{q}}", "hi", "q"),
        ("contains", 12, "12", "21"),
        ("icontains", "Cork", "CORK", "Bath"),
        ("equals", "Yes", "Yes", "yes"),
        ("equals", "Yes", "Yes", "Yes "),
        ("equals", {"a": 1}, '{"a": 1}', '{"a": 1, "b": 2}'),
        ("not-equals", "a.", "ab", "a."),
        ("not-contains", "Cork", "cork", "Cork"),
        ("contains-any", 'a, "b, c"', "b, c", "b"),
        ("icontains-all", ["a", "b"], "B A", "a"),
        ("not-contains-any", ["a", "b"], "c", "b"),
        ("not-contains-all", ["a", "b"], "a", "b\na"),
        ("starts-with", "a.", "a.b", "ab a."),
        ("not-starts-with", "a", "ba", "ab"),
        ("regex", r"^\d+\s[\s]$", "1\xa0\xa0", "٣  "),
        ("regex", r"(?<x>a)\k<x>[^]b$", "aa\nb", "aa\nb\n"),
        ("not-regex", r"a|\d", "b", "b\n1"),
        ("contains-json", None, 'So:\n```json\n{"a": 1}\n```', "[1]"),
        ("contains-json", {"required": ["a"]}, '{"b": 1} or {"a": 1}', 'So {"b": {"a": 1}}'),
        ("not-contains-json", None, "[1]", "so {}"),
        ("not-contains-json", "required: [a]", "so {}", '{} {"a": 1}'),
        ("word-count", 2, " a\nb ", "a b c"),
        ("word-count", {"min": 2}, "a b", "a"),
        ("not-word-count", {"max": 2}, "a b c", "a b"),
        ("not-word-count", {"min": 2, "max": 3}, "a b c d", " abc de f\n"),
        ("not-word-count", "2", "ab", "a b"),
        ("javascript", "output.length < 3", "ab", "ab\n"),
        ("javascript", "return 2 <= output.length && output.length <= 3;\n", "ab", "a"),
        ("javascript", "output.trim().length > 2.5", "abc", " ab "),
        ("not-javascript", "output.length === 2", "abc", "a\n"),
        ("not-javascript", "output.trim().length == 2", "a\n", " ab "),
        ("python", "1 < len(output) < 4", "abc", "abcd"),
        ("not-python", "len(output.split()) >= 2", "a", "a b"),
        ("is-json", None, "[1]", "so [1]"),
        ("is-json", {"required": ["a"]}, '{"a": 1}', "{}"),
    ],
)
def test_an_assertion_keeps_its_meaning(user, kind, value, good, bad):
    flags = ["-m", "good", "-m", "bad", "--base-url", user.server.url]
    suite, stderr = convert_config(user, *flags, tests=build_tests({"type": kind, "value": value}))
    assert "Not carried over" not in stderr
    assert suite.cases[0].rubric == ()
    user.server.script = lambda request: good if request.body["model"] == "good" else bad
    user("run", "suite.yaml", "--headless")
    assert dict(user.run_sql("select model, passed from model_totals")) == {"good": 1, "bad": 0}


@pytest.mark.parametrize(
    "tests",
    [
        build_tests({"type": "python", "value": "file://check.py"}),
        build_tests({"type": "javascript", "value": "1 < output.length < 5"}),
        build_tests({"type": "javascript", "value": "output.length < 5 || output.length > 9"}),
        build_tests({"type": "python", "value": "len(output) - 300"}),
        build_tests({"type": "trajectory:tool-used", "value": "find_*"}),
        build_tests({"type": "regex", "value": "(?i)a"}),
        build_tests(*[{"type": "contains", "value": text} for text in "ab"], threshold=0.5),
        build_tests({"type": "contains", "value": "file://.env"}),
        build_tests({"$ref": "#/nowhere"}),
    ],
)
def test_an_unsupported_assertion_is_reported_and_becomes_a_rubric_item(user, tests):
    suite, stderr = convert_config(user, tests=tests, files={".env": "SECRET"})
    [case] = suite.cases
    assert not case.checks
    assert [item.critical for item in case.rubric] == [True]
    text = Path("suite.yaml").read_text()
    assert "Not carried over" in stderr and "Not carried over" in text
    assert "SECRET" not in stderr + text


@pytest.mark.parametrize(
    "assertion",
    [
        {"type": "cost", "threshold": 0.1},
        {"type": "not-latency", "threshold": 10},
        {"type": "perplexity", "threshold": 5, "transform": "output.x"},
        {"type": "webhook", "value": "http://localhost:1/SECRET"},
        {"type": "javascript", "value": "context.providerResponse.cost < 1"},
        {"type": "trajectory:step-count", "value": {"max": 3}},
        {"type": "assert-set", "threshold": 0.5, "assert": [{"type": "cost"}, {"type": "is-xml"}]},
    ],
)
def test_what_a_grader_cannot_see_is_reported_and_is_no_rubric_item(user, assertion):
    tests = build_tests(assertion, {"type": "icontains", "value": "a"})
    suite, stderr = convert_config(user, tests=tests)
    assert (suite.cases[0].checks, suite.cases[0].rubric) == ([{"contains": "a"}], ())
    assert "not converted" in stderr
    assert "SECRET" not in stderr + Path("suite.yaml").read_text()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"vars": {"q": "How high is {{ peak | upper }}?"}}, "'storeOutputAs'"),
        ({"assert": [{"type": "contains", "value": "{{peak}}"}]}, "'storeOutputAs'"),
        ({"assert": [{"type": "python", "value": "context['vars']['peak']"}]}, "'storeOutputAs'"),
        ({"assert": [{"type": "contains", "value": "a", "transform": "output.x"}]}, "'transform'"),
        ({"assert": [{"type": "is-json"}], "options": {"transform": "output.x"}}, "'transform'"),
        ({"vars": {"q": "file://q.py"}}, "q.py is code"),
        ({"provider": "promptfoo:simulated-user"}, "'provider'"),
    ],
)
def test_a_test_that_depends_on_something_dropped_is_omitted_and_named(user, fields, cause):
    first = {"vars": {"q": "a peak"}, "options": {"storeOutputAs": "peak"}}
    tests = [first, {"vars": {"q": "b"}} | fields, {"vars": {"q": "{{ r }} peak", "r": "c"}}]
    suite, stderr = convert_config(user, tests=tests)
    assert list_sent_texts(suite) == [["Say a peak"], ["Say c peak"]]
    [line] = [line for line in stderr.splitlines() if "test 2: left out" in line]
    assert cause in line


def test_a_rubric_on_one_field_of_the_reply_names_the_field(user):
    assertion = {"type": "llm-rubric", "value": "Is kind", "transform": "output.answer"}
    suite, _ = convert_config(user, tests=build_tests(assertion))
    assert [item.text for item in suite.cases[0].rubric] == ["In output.answer: Is kind"]


def test_a_prompt_is_not_sent_with_its_variables_unfilled(user):
    suite, stderr = convert_config(user, prompts=["{{q}} {{#each a}}", "Say {{q}}"])
    assert list_sent_texts(suite) == [["Say hi"]]
    assert "unclosed tag" in stderr


def test_a_prompt_cannot_use_a_stored_output(user):
    tests = [{"vars": {"q": "a"}, "options": {"storeOutputAs": "q"}}, {"vars": {"q": "b"}}]
    suite, stderr = convert_config(user, tests=tests)
    assert list_sent_texts(suite) == [["Say a"]]
    assert "test 2: left out" in stderr


def test_a_prompt_in_code_keeps_the_tests_and_must_be_filled_in(user):
    tests = [
        {
            "vars": {"q": "a", "Order": {"id": 1}},
            "assert": [{"type": "icontains", "value": "hello"}],
        },
        {"vars": {"q": "b", "Order": {"id": 2}}, "assert": [{"type": "icontains", "value": "bye"}]},
    ]
    Path("pf.yaml").write_text(yaml.safe_dump({"prompts": ["file://p.py:f"], "tests": tests}))
    stderr = user("init", "--from", "pf.yaml", "-m", "m", "--base-url", user.server.url).stderr
    assert "Fill in" in stderr and "{{ order }}, {{ q }}" in stderr
    assert "the prompt is blank" in user.expect_error("run", "suite.yaml")
    assert not user.server.requests

    path = Path("suite.yaml")
    path.write_text(path.read_text().replace('prompt: ""', 'prompt: "{{ q }}{{ order.id }}"'))
    user("run", "suite.yaml")
    assert sorted(request.prompt for request in user.server.requests) == ["a1", "b2"]
    assert user.run_sql("select passed from model_totals") == [(1,)]


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("trajectory:tool-used", ["a", "b"], "bca", "aa"),
        ("not-trajectory:tool-used", ["a", "b"], "c", "cb"),
        ("trajectory:tool-used", {"name": "a", "min": 2}, "aba", "ab"),
        ("trajectory:tool-used", {"name": "a", "max": 1}, "abb", "b"),
        ("trajectory:tool-used", {"pattern": "a", "min": 0, "max": 1}, "bb", "aa"),
        ("not-trajectory:tool-used", {"name": "a", "min": 2}, "ab", "aa"),
        ("trajectory:tool-sequence", {"steps": ["a", {"name": "b"}]}, "acb", "ba"),
        ("trajectory:tool-sequence", {"steps": ["a", "b"], "mode": "exact"}, "ab", "acb"),
        ("not-trajectory:tool-sequence", ["a", "b"], "ba", "acb"),
        ("trajectory:tool-args-match", {"name": "a", "args": {"q": "{{q}}", "n": 1}}, "ba", "ab"),
        ("not-trajectory:tool-args-match", {"name": "a", "arguments": {"n": 1}}, "ab", "ba"),
        ("trajectory:step-count", {"type": "tool", "max": 2}, "ab", "abc"),
        ("not-trajectory:step-count", {"type": "tool", "min": 2}, "a", "ab"),
    ],
)
def test_a_trajectory_assertion_keeps_its_meaning(user, kind, value, passing, failing):
    suite, stderr = convert_config(user, tests=build_tests({"type": kind, "value": value}))
    assert "Not carried over" not in stderr
    for names, status in ((passing, "pass"), (failing, "fail")):
        calls = [ToolCall(name, json.dumps({"q": "hi", "n": n})) for n, name in enumerate(names)]
        outcome = compute_outcome(Completion(tool_calls=calls), checks=suite.cases[0].checks)
        assert outcome.status == status


def test_one_call_satisfies_two_trajectory_assertions_and_an_undeclared_tool_is_reported(user):
    tool = {"name": "a", "parameters": {"type": "object"}}
    tests = build_tests(
        {"type": "trajectory:tool-used", "value": "a"},
        {"type": "trajectory:tool-args-match", "value": {"name": "a", "args": {"n": 1}}},
        {"type": "trajectory:tool-used", "value": "other"},
    )
    providers = [{"id": "ollama:m", "config": {"tools": [tool]}}]
    suite, stderr = convert_config(user, providers=providers, tests=tests)
    reply = Completion(tool_calls=[ToolCall("a", '{"n": 1}')])
    assert compute_outcome(reply, checks=suite.cases[0].checks, tools=[tool]).status == "pass"
    assert "no tool 'other'" in stderr


def test_providers_become_models_and_no_secret_is_shown(user):
    custom_config = {
        "apiBaseUrl": "http://localhost:1/v1",
        "apiKeyEnvar": "MY_KEY",
        "temperature": 0,
    }
    providers = [
        "ollama:chat:llama3.2:1b",
        {"id": "openai:chat:qwen", "label": "ours", "config": custom_config},
        {"id": "groq:x", "config": {"apiKey": "SECRET", "headers": {"A": "SECRET"}}},
        {"id": "openai:y", "config": {"apiBaseUrl": "http://me:SECRET@localhost:1"}},
        "exec: run --key SECRET",
        "https://localhost:1/?key=SECRET",
    ]
    suite, stderr = convert_config(user, providers=providers, env={"KEY": "SECRET"}, sharing=True)
    assert [(m.name, m.model, m.api_key_env, m.params) for m in suite.models] == [
        ("ollama/llama3.2:1b", "ollama/llama3.2:1b", "", {}),
        ("ours", "qwen", "MY_KEY", {"temperature": 0}),
        ("groq/x", "groq/x", "", {}),
    ]
    assert "SECRET" not in stderr + Path("suite.yaml").read_text()
    for warning_text in (
        "'apiKey'",
        "headers",
        "provider 4",
        "provider 5",
        "provider 6",
        "'sharing'",
    ):
        assert warning_text in stderr


@pytest.mark.parametrize(
    ("provider", "api"),
    [
        ("openai:chat:m", "chat"),
        ("openai:responses:m", "responses"),
        ("openai:m", ""),
        ("groq:responses:m", "responses"),
        ("anthropic:messages:m", "messages"),
        ({"id": "anthropic:m", "config": {"apiBaseUrl": "http://localhost:1"}}, "messages"),
        ("ollama:chat:m", ""),
    ],
)
def test_a_provider_keeps_its_api(user, provider, api):
    suite, stderr = convert_config(user, providers=[provider])
    assert suite.models[0].api == api
    assert ("names no API" in stderr) == (provider == "openai:m")


def test_a_parameter_that_the_api_does_not_support_is_omitted(user):
    provider = {"id": "openai:responses:m", "config": {"seed": 1, "top_p": 1}}
    suite, stderr = convert_config(user, providers=[provider])
    assert suite.models[0].params == {"top_p": 1}
    assert "'seed' is left out" in stderr


def test_prompts_become_variants_that_are_hidden_from_the_grader(user):
    files = {
        "p/two.txt": "One {{prompt}}\n---\nTwo {{ prompt | upper }}\n",
        "chat.json": '[{"role": "system", "content": "S"},'
        '{"role": "user", "content": "{{prompt}}"}]',
    }
    prompts = ["file://p/*.txt", {"id": "file://chat.json", "label": "Chat"}, "file://a.py:f"]
    suite, stderr = convert_config(
        user, files=files, prompts=prompts, tests=[{"vars": {"prompt": 'a"'}}]
    )
    assert [variant.name for variant in suite.variants] == ["two", "two-2", "chat"]
    assert list_sent_texts(suite) == [['One a"'], ['Two A"'], ["S", 'a"']]
    assert serialize_messages(suite.cases[0].messages) == [
        {"role": "user", "content": 'prompt: a"'}
    ]
    assert "For two-2, each row has the rendered text" in stderr
    assert "prompt 3: left out, since it is code" in stderr


def test_prompts_may_share_examples_but_not_differ_in_them(user):
    def build_chat_prompt(system, example):
        turns = [("system", system), ("user", example), ("assistant", "ok"), ("user", "x{{q}}")]
        return yaml.safe_dump([{"role": r, "content": c} for r, c in turns], sort_keys=False)

    suite, stderr = convert_config(
        user,
        prompts=[
            build_chat_prompt("A", "e"),
            build_chat_prompt("B", "e"),
            build_chat_prompt("C", "f"),
        ],
    )
    assert list_sent_texts(suite) == [["A", "e", "ok", "xhi"], ["B", "e", "ok", "xhi"]]
    assert "'prompt-3': left out" in stderr


def test_tests_come_from_lists_files_and_scenarios(user):
    files = {
        "t.csv": "q,__expected1,__expected2,__suffix,__metric\nc,Note: x,grade: Kind,!,m\n",
        "d.txt": "d\n",
    }
    suite, stderr = convert_config(
        user,
        files=files,
        assertionTemplates={"fast": {"type": "latency", "threshold": 1500}},
        defaultTest={"assert": [{"$ref": "#/assertionTemplates/fast"}]},
        tests=[{"vars": {"q": ["a", "b"]}}, "file://t.csv", {"vars": {"q": "file://d.txt"}}],
        scenarios=[{"config": [{"vars": {"r": "e"}}], "tests": [{"vars": {"q": "{{r}}"}}]}],
    )
    assert list_sent_texts(suite) == [["Say a"], ["Say b"], ["Say c!"], ["Say d"], ["Say e"]]
    assert all(case.checks[0] == {"max_latency": 1.5} for case in suite.cases)
    assert suite.cases[2].checks[1]["equals"] == "Note: x"
    assert [item.text for item in suite.cases[2].rubric] == ["Kind"]
    assert "'__metric' is left out" in stderr


def test_prompts_without_variables_are_cases(user):
    suite, _ = convert_config(user, prompts=["Name a fish", "Name a bird"], tests=None)
    assert list_sent_texts(suite) == [["Name a fish"], ["Name a bird"]]
    assert not suite.variants


def test_tools_are_offered_and_text_checks_do_not_fail_their_calls(user):
    tool = {"type": "function", "function": {"name": "track", "parameters": {"type": "object"}}}
    providers = [{"id": "ollama:a", "config": {"tools": [tool]}}]
    suite, _ = convert_config(user, providers=providers, tests=build_tests({"type": "is-json"}))
    [case] = suite.cases
    assert (case.tools, case.schema) == ([tool["function"]], None)
    assert "is-json" in case.rubric[0].text


@pytest.mark.parametrize("text", ["prompts: ['Say {{q}}']", "prompts: [a]\nredteam: {numTests: 1}"])
def test_a_config_without_tests_is_rejected(user, text):
    Path("pf.yaml").write_text(text)
    assert "has no tests" in user.expect_error("init", "--from", "pf.yaml")


def test_a_config_that_is_code_or_has_no_convertible_test_is_rejected(user):
    assert "is code" in user.expect_error("init", "--from", "promptfooconfig.ts")
    Path("pf.yaml").write_text("prompts: ['{{q}}']\ntests: file://../outside.csv")
    assert "outside the config's directory" in user.expect_error("init", "--from", "pf.yaml")
    assert not Path("suite.yaml").exists()


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ list }} {{ yes }} {{ missing.key }}|{{ whole }}", "1,a true |2"),
        ("{% if empty %}a{% endif %}{{ list.length }}", "a2"),
        ("{{ order | dump }} {{ order.items }}", '{"items":"<é>"} <é>'),
        ("{% for x in list %}{{ loop.index }}{{ x }}{% endfor %}", "112a"),
    ],
)
def test_a_template_renders_as_in_nunjucks(source, text):
    values = {"list": [1, "a"], "yes": True, "whole": 2.0, "empty": [], "order": {"items": "<é>"}}
    assert render_template(source, values) == text


@pytest.mark.parametrize(
    "source", ["{{ env.KEY }}", "{{ a + 1 }}", "{{ a | mine }}", "{{ a.b() }}"]
)
def test_unsupported_template_syntax_is_rejected(source):
    with pytest.raises(InputError):
        render_template(source, {"a": "1"})


@pytest.mark.parametrize("source", [r"\p{L}", r"\Aa", "a++", "(?P<a>b)", "(?<=a+)b"])
def test_unsupported_pattern_syntax_is_rejected(source):
    with pytest.raises(InputError):
        build_python_pattern(source, negated=False)


@pytest.mark.parametrize(
    ("provider", "expected_names"),
    [
        ("openai:chat:gpt-5-mini", {"top_p"}),
        ("openai:o3", {"top_p"}),
        ("openai:responses:gpt-5", {"top_p", "max_tokens"}),
        ("openai:chat:gpt-4o", {"top_p", "max_tokens", "temperature"}),
    ],
)
def test_settings_that_promptfoo_does_not_send_are_omitted(user, provider, expected_names):
    config = {"temperature": 0, "max_tokens": 99, "top_p": 1}
    suite, stderr = convert_config(user, providers=[{"id": provider, "config": config}])
    assert set(suite.models[0].params) == expected_names
    assert all(f"'config.{name}' is left out" in stderr for name in config.keys() - expected_names)
