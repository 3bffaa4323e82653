"""How the report shows Markdown, transcripts, images and untrusted text."""

from tests.attachments import write_image
from tests.conftest import build_row
from tests.importers.test_transcripts import build_steps, build_transcript_row
from tests.reports.renderers.browser.conftest import click_link, list_texts, run_command

HTML_BY_MARKDOWN = {
    "## Title\nSome **bold**, *italic* and `co*d*e`.": (
        "<h5>Title</h5><p>Some <strong>bold</strong>, <em>italic</em> and <code>co*d*e</code>.</p>"
    ),
    "**a *b* c** ***d***": ("<p><strong>a <em>b</em> c</strong> <strong><em>d</em></strong></p>"),
    "3. x\n   - y\n7. z": (
        '<ol start="3"><li><p>x</p><ul><li><p>y</p></li></ul></li></ol>'
        '<ol start="7"><li><p>z</p></li></ol>'
    ),
    "```py\r\n# a\r\n  **b**\r\n```\r\nc": (
        '<pre class="code"><small>```py</small># a\n  **b**</pre><p>c</p>'
    ),
    "```\nunclosed": '<pre class="code"><small>```</small>unclosed</pre>',
    "| a | b |\n|---|--:|\n| 1\\|2 | 3 | surplus |": (
        "<table><tr><th>a</th><th>b</th></tr>"
        "<tr><td>1|2</td><td>3</td><td>surplus</td></tr></table>"
    ),
    "> quote\n\n---": "<blockquote><p>quote</p></blockquote><hr>",
    '{"a": "**b**"}': '<pre class="code">{"a": "**b**"}</pre>',
}
LITERAL_TEXTS = [
    "2*3*4 and f(*args, **kwargs) in __init__",
    "- 3",
    "***",
    "def f():\n    return a *b* c",
    "<img src=x onerror=alert(1)><b>bold</b></script></pre> &amp;",
    "![image](http://localhost/a.png) [link](javascript:alert(1)) <http://localhost>",
]


def import_replies(user, texts):
    user.import_rows([build_row(f"c{index}", "a", text) for index, text in enumerate(texts)])


def test_markdown_is_rendered_and_has_a_switch_to_the_raw_text(user, open_report):
    import_replies(user, HTML_BY_MARKDOWN)
    page = open_report("#case=c0")
    assert "mono" in page.eval_on_selector(
        "#open-case code", "code => getComputedStyle(code).fontFamily"
    )
    for markdown, html in HTML_BY_MARKDOWN.items():
        assert page.inner_html("#open-case .reply .text") == html
        page.check("#raw")
        assert page.text_content("#open-case .reply .text") == markdown.replace("\r", "")
        page.uncheck("#raw")
        page.keyboard.press("j")


def test_html_links_images_and_ambiguous_signs_stay_text(user, open_report):
    import_replies(user, [*LITERAL_TEXTS, "> " * 5_000 + "deep"])
    page = open_report("#case=c0")
    for text in LITERAL_TEXTS:
        assert list_texts(page, "#open-case .reply .text *") == [text]
        page.keyboard.press("j")
    assert page.inner_text("#open-case .reply .text").endswith("> > deep")


def test_untrusted_names_work_as_filters(user, open_report):
    note = "<script>alert(1)</script>"
    rows = [build_row("-text", "a", grade=1, note=note), build_row("-text", "@b|<i>")]
    user.import_rows([*rows, build_row("json", "@b|<i>", group='<b>|"g')])
    page = open_report("#view=replies")
    page.select_option("[name=model]", "@b|<i>")
    page.select_option("[name=group]", '<b>|"g')
    page.reload()
    assert list_texts(page, "#case-list small") == ["json"]
    click_link(page, "Notes")
    click_link(page, "-text")
    assert page.inner_text("#open-case .note") == note


def test_a_search_opens_the_tool_result_that_matches(user, open_report):
    user.import_rows([build_transcript_row(build_steps("parcel sent"), context=["A passage"])])
    page = open_report("#view=replies")
    assert list_texts(page, "#open-case summary") == ["Context: 1 passage", "find({})"]
    assert "parcel" not in page.inner_text("#open-case")
    page.fill("[name=q]", "parcel")
    assert list_texts(page, "#open-case mark") == ["parcel"]
    page.get_by_text("Next match").click()
    assert list_texts(page, "mark.current") == ["parcel"]


def test_an_image_is_shown(user, open_report):
    write_image("a.png")
    run_command("run", user.write_suite([{"prompt": "Which colour?", "attachments": "a.png"}]))
    image = open_report("#view=replies").locator("#open-case .image")
    assert (image.bounding_box()["width"], image.bounding_box()["height"]) == (40, 20)
    assert "data:image/jpeg" in image.evaluate("image => getComputedStyle(image).backgroundImage")


def test_the_page_is_readable_without_scripts(user, open_report):
    user.import_rows([build_row("c", model, grade=2) for model in "ab"])
    text = open_report(java_script_enabled=False).inner_text("body")
    assert all(part in text for part in ("95% interval", "Rubric", "ask c", "a on c", "b on c"))
