"""The report's first screen, its tables and its printed form."""

import re

import pytest

from tests.conftest import build_row
from tests.reports.renderers.browser.conftest import DESKTOP, PHONE, click_link, list_texts

PICK = "Acme Inc. large"


def import_groups(user, *, group_count):
    rows = []
    for number in range(group_count * 2):
        fields = {"group": f"group {number // 2}", "cost_usd": 0.002, "latency_s": 1.5}
        rows.append(build_row(f"c{number}", PICK, grade=2 if number else 0, **fields))
        rows.append(build_row(f"c{number}", "small", grade=1, **fields))
    user.import_rows(rows)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_has_the_pick_its_cost_and_its_weak_spot(user, open_report, viewport):
    import_groups(user, group_count=10)
    page = open_report(viewport=viewport)
    assert page.inner_text("h1").startswith(f"{PICK} is best on")
    for selector, text in [(".evidence", "95% CI"), (".pick", "$2.00"), (".weak-spots", "group 0")]:
        assert text in page.inner_text(selector)
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < viewport["height"]
    for title in list_texts(page, ".top a"):
        click_link(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_table_headings_stay_in_view(user, open_report):
    import_groups(user, group_count=100)
    page = open_report("#view=breakdown")
    page.evaluate("scrollTo(0, 2000)")
    assert page.evaluate("scrollY") == 2000
    assert 0 < page.locator("th:visible", has_text=PICK).bounding_box()["y"] < 100


def test_printing_takes_a_few_pages_and_names_the_filter(user, open_report):
    import_groups(user, group_count=300)
    page = open_report("#view=replies&model=small&q=c17")
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) <= 8
    page.emulate_media(media="print")
    text = page.inner_text("body")
    expected_parts = [f"{PICK} is best", "Advice", "the first 25 of 300 rows", "small on c17"]
    assert all(part in text for part in expected_parts)
    assert "Filter: small · “c17”" in text
