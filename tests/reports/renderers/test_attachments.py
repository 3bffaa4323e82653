"""Attachments in the HTML report and in the judge's requests."""

import re
from pathlib import Path

from tests.attachments import write_image, write_noise_image, write_pdf
from tui_eval.reports.renderers.html import report


def build_cases(*names):
    return [{"prompt": f"Case {index}?", "attachments": name} for index, name in enumerate(names)]


def export_html(user, *flags):
    user("export", "-o", "report.html", *flags)
    return Path("report.html").read_text()


def test_html_embeds_each_image_once(user):
    write_image("a.png")
    write_image("b.png", "blue")
    write_pdf("c.pdf")
    user.run(build_cases("a.png", "a.png", ["b.png", "c.pdf"]))
    page = export_html(user)
    assert page.count(";base64,") == 2
    defined_classes = re.findall(
        r"<style>\.(image-\d+) \{ width: 40px; aspect-ratio: 40 / 20", page
    )
    used_classes = re.findall(r'<div class="image (image-\d+)"', page)
    assert (len(used_classes), set(used_classes)) == (3, set(defined_classes))
    assert "[file: c.pdf " in page


def test_html_omits_images_beyond_its_budget_but_keeps_their_cases(user, monkeypatch):
    monkeypatch.setattr(report, "_IMAGE_BYTES", 1000)
    write_noise_image("a.png")
    write_noise_image("b.png", size=(65, 65))
    user.run(build_cases("a.png", "b.png"))
    page = export_html(user)
    assert (page.count(";base64,"), page.count('<article class="case"')) == (1, 2)
    assert "This image is omitted" in page
    assert export_html(user, "--replies").count(";base64,") == 2


def test_html_never_loads_a_written_url(user):
    urls = ["https://example.com/a.png", "data:image/png;base64,)}</style><script>"]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    user.run([{"messages": [{"role": "user", "content": content}]}])
    page = export_html(user)
    assert "never downloaded" in page
    assert "background-image: url(" not in page
    assert page.count("<script>") == 1


def test_judge_gets_attachments_instead_of_base64_text(user):
    image, pdf = write_image("a.png"), write_pdf("b.pdf")
    user.run(build_cases(["a.png", "b.pdf"]), models="a")
    user.server.set_responses('{"reason": "Right.", "grade": 2}')
    user("judge", "-m", "a")
    text, image_part, file_part = user.server.requests[-1].prompt
    assert "Case 0?\n[image: image/png " in text["text"]
    assert "base64" not in text["text"]
    assert (image_part["image_url"]["url"], file_part["file"]["file_data"]) == (image, pdf)


def test_judge_that_takes_no_pdf_is_rejected_before_any_call(user, monkeypatch):
    write_pdf("b.pdf")
    user.run(build_cases("b.pdf"), models="a")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", user.server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "test-key")
    assert "takes no PDF" in user.expect_error("judge", "-m", "azure/judge")
    assert len(user.server.requests) == 1
