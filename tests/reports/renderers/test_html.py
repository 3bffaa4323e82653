"""The HTML report."""

import base64
import hashlib
import re
from itertools import combinations

import pytest

from tests.conftest import build_row
from tests.reports.renderers.pages import ParsedHtml
from tui_eval.reports.decision.page import build_decision_page, build_tabs
from tui_eval.reports.decision.plot import Plot, Point
from tui_eval.reports.load import load_table
from tui_eval.reports.renderers.html import report
from tui_eval.reports.renderers.html.scatter import Rectangle, compute_layout
from tui_eval.reports.sections import format_notice
from tui_eval.storage.runs import get_run

TEN_MB = 10_000_000


def export_html(user, *flags):
    return user("export", "--format", "html", *flags).stdout


def extract_cases(html):
    """Return each case's markup, keyed by its id."""
    pattern = r'<article class="case".*?"case-id">(.*?)<.*?</article>'
    return {match[1]: match[0] for match in re.finditer(pattern, html, re.DOTALL)}


def is_in_order(text, *parts):
    indexes = [text.index(part) for part in parts]
    return indexes == sorted(indexes)


def test_untrusted_text_is_escaped(varied_user):
    html = export_html(varied_user)
    page = ParsedHtml(html)
    for text in ("<script>alert(1)</script>", "@b|<i>", "<b>|g", "␛[31m", "#odd", "so so"):
        assert text in page.text
    assert html.count("</script>") == 2
    assert "i" not in page.tags


def test_the_security_policy_allows_only_the_inline_script(varied_user):
    html = export_html(varied_user)
    script = re.search("<script>(.*)</script>", html, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = re.search('"Content-Security-Policy" content="(.*?)"', html)[1]
    assert policy.split("; ") == [
        "default-src 'none'",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        "style-src 'unsafe-inline'",
        "img-src data:",
        f"script-src 'sha256-{digest}'",
    ]
    assert [link for link in ParsedHtml(html).links if not link.startswith("#")] == ["data:,"]


def test_the_page_has_every_section_and_starts_with_the_headline(user):
    user("demo", "--headless", "--db", "tui-eval.db")
    html = export_html(user)
    store = user.open_store()
    table = load_table(store, get_run(store))
    page = build_decision_page(table)
    rows = [
        [ParsedHtml(cell).text for cell in re.findall(r"<td.*?</td>", markup)]
        for markup in re.findall("<tr>.*?</tr>", html, re.DOTALL)
    ]
    sections = [page.heat_map, *map(page.by_group.build_section, page.by_group.measures)]
    sections += [section for tab in build_tabs(table, page.by_group) for section in tab.sections]
    for section in sections:
        for index in range(section.row_count):
            assert section.format_row(index) in rows
    text = " ".join(ParsedHtml(html.partition("<main>")[2]).text.split())
    notices = map(format_notice, [*page.weak_spots, *page.highlights])
    assert is_in_order(text, page.headline.finding, page.headline.evidence, *notices, *page.caveats)
    assert 'class="omission"' not in html


def test_the_page_shows_system_prompts_rubric_and_conversation(user):
    turns = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Yes?"},
        {"role": "user", "content": "Name a\nprime."},
    ]
    user.run(
        [{"id": "chat", "messages": turns, "expected": "Seven", "rubric": ["Is prime"]}],
        models=["a", {"name": "b", "system": "Be rude."}],
        defaults={"system": "Be kind."},
        scale=["no", "nearly", "yes"],
    )
    html = export_html(user)
    setup_text = " ".join(ParsedHtml(html.partition('id="replies"')[0]).text.split())
    assert is_in_order(
        setup_text, "shared Be kind.", "b Be rude.", "0 no 1 nearly 2 yes", "Is prime"
    )
    summary, _, body = extract_cases(html)["chat"].partition("</header>")
    assert "Name a prime." in summary
    assert "Hello" not in summary
    body_text = " ".join(ParsedHtml(body).text.split())
    assert body_text.startswith(
        "user Hello assistant Yes? user Name a prime. expected Seven rubric"
    )


def test_a_long_question_keeps_both_ends(user):
    user.import_rows([build_row("c", "a", prompt="Sort this. " + "Take care. " * 50 + "A pear")])
    question = re.search('data-question="(.*?)"', export_html(user))[1]
    assert re.fullmatch(r"Sort this\. .{60,80} … .{40,60} A pear", question)


def test_a_long_rubric_is_capped(user):
    user.import_rows(
        [build_row(f"c{number}", "a", items=[f"item {number}"]) for number in range(40)]
    )
    html = export_html(user)
    assert "the 15 most used of 40 items" in html
    assert "item 39" in extract_cases(html)["c39"]


def test_a_run_without_metrics_has_no_score_column_or_empty_tab(user):
    user.import_rows([build_row("c", "a"), build_row("c", "b")])
    html = export_html(user)
    assert ">score</th>" not in html
    assert "System prompts" not in html
    assert "#view=notes" not in html


def test_cases_are_marked_for_the_filters_and_the_pick_comes_first(user):
    user.import_rows(
        [
            build_row("agreed", "a", grade=2, grader="ann"),
            build_row("agreed", "b", grade=2, grader="ann", note="neat"),
            build_row("models", "a", grade=0, grader="ann"),
            build_row("models", "b", grade=2, grader="ann"),
            build_row("graders", "a", "same", grade=1, grader="ann"),
            build_row("graders", "b", "same", grade=2, grader="bo"),
        ],
    )
    shown = extract_cases(export_html(user))
    flags = [" ".join(re.findall('data-flags="(.*?)"', case)).split() for case in shown.values()]
    assert flags == [["noted"], ["models-disagree", "failed", "avoidable"], ["graders-disagree"]]
    assert is_in_order(shown["models"], ">1.00<", "b on models", ">0.00<", "a on models")


def test_a_large_run_keeps_its_failures_and_loads_only_rendered_cases(user, monkeypatch):
    rows = []
    for number in range(400):
        status = "fail" if number >= 390 else "pass"
        rows.append(build_row(f"c{number}", "a", "日" * 10_000, status=status))
    user.import_rows(rows)
    loaded_case_ids = []
    load_replies = report.load_reviewed_cases

    def record_load(store, run, cases):
        loaded_case_ids.extend(case.id for case in cases)
        return load_replies(store, run, cases)

    monkeypatch.setattr(report, "load_reviewed_cases", record_load)
    html = export_html(user)
    shown = [int(case_id.removeprefix("c")) for case_id in extract_cases(html)]
    assert TEN_MB * 0.7 < len(html.encode()) < TEN_MB
    assert shown == sorted(shown)
    assert shown[-10:] == list(range(390, 400))
    assert len(loaded_case_ids) <= len(shown) + report._BATCH_REPLY_COUNT
    omitted_count = 400 - len(shown)
    assert f"leaves out {omitted_count} of 400 cases, with {omitted_count} replies." in html
    assert "it leaves out 0 of those" in html
    assert "tui-eval export 1 --replies" in html
    assert len(extract_cases(export_html(user, "--replies"))) == 400


def test_a_huge_reply_is_truncated_without_the_replies_flag(user):
    user.import_rows([build_row("c", "a", "<" * 2_000_000 + "end")])
    assert "… [1,980,003 more characters in an export with --replies]" in export_html(user)
    assert "&lt;" * 2_000_000 + "end" in export_html(user, "--replies")


def build_many_models():
    return [build_row("c", f"m{number}", f"{number}" + '"' * 20_000) for number in range(200)]


def build_many_notes():
    return [build_row(f"c{number}", "a", grade=1, note="&" * 1_000) for number in range(2_500)]


def build_long_names():
    name = '"' * 30_000
    return [
        build_row(f"{case}{name}", f"{model}{name}", "x", prompt=case, status="fail", cause=name)
        for case in "abcdef"
        for model in range(25)
    ]


@pytest.mark.parametrize("rows", [build_many_models, build_many_notes, build_long_names])
def test_the_page_stays_under_the_size_limit(user, rows):
    user.import_rows(rows())
    html = export_html(user)
    assert len(html.encode()) < TEN_MB
    assert extract_cases(html)
    assert "--replies" in html


def test_a_table_reports_its_omitted_row_count(user):
    user.import_rows(build_many_notes())
    notes = export_html(user).partition("<h2>Notes")[2].partition("</section>")[0]
    omitted_count = 2_500 - notes.count("<tr><td")
    assert f"leaves out the last {omitted_count:,} rows" in notes


@pytest.mark.parametrize("name", ["m", "模型" * 40, "a-long-provider/with-a-longer-model+variant"])
@pytest.mark.parametrize("position", [0, 0.5, 1])
def test_the_plots_labels_never_overlap(name, position):
    points = [Point(f"{name}{number}", position, position, is_pick=False) for number in range(20)]
    plot = Plot(title="", points=points, left="", right="", bottom="", top="", legend="")
    scatter = compute_layout(plot)
    assert len({dot.label for dot in scatter.dots}) == 20
    boxes = [dot.label_box for dot in scatter.dots]
    assert not any(Rectangle.overlaps(*pair) for pair in combinations(boxes, 2))
    for box in boxes:
        assert 0 <= box.left < box.right <= scatter.width
        assert 0 <= box.top < box.bottom <= scatter.height
