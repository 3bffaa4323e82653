"""Images and PDFs in `attachments`, from the suite to the request, the database and exports."""

from pathlib import Path

import pytest

from tests.attachments import PDF, encode_file, write_image, write_noise_image, write_pdf
from tui_eval.domain.message import Message, compute_data_hash
from tui_eval.domain.suite import RunOptions
from tui_eval.storage.search import find_cases_with_text
from tui_eval.storage.stored_cases import iter_cases
from tui_eval.suite.diff import diff_suites
from tui_eval.suite.edits.recording import drop_case
from tui_eval.suite.loader import load_suite

QUESTION = {"type": "text", "text": "What is it?"}


def build_case(attachments="a.png", **fields):
    return {"id": "scan", "prompt": "What is it?", "attachments": attachments, **fields}


def build_image_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def load(user, cases, **fields):
    return load_suite(Path(user.write_suite(cases, **fields)), RunOptions()).suite


def test_each_api_gets_its_own_form(user):
    image, pdf = write_image("a.png"), write_pdf("b.pdf")
    models = [{"name": api, "api": api} for api in ("chat", "responses", "messages")]
    user.run([build_case(["a.png", "file://b.pdf"])], models=models)
    content = {request.model: request.prompt for request in user.server.requests}
    file = {"filename": "b.pdf", "file_data": pdf}
    assert content["chat"] == [QUESTION, build_image_part(image), {"type": "file", "file": file}]
    assert content["responses"][1:] == [
        {"type": "input_image", "image_url": image, "detail": "auto"},
        {"type": "input_file", **file},
    ]
    assert content["messages"][1:] == [
        {"type": kind, "source": {"type": "base64", "media_type": media, "data": encode_file(name)}}
        for kind, media, name in [
            ("image", "image/png", "a.png"),
            ("document", "application/pdf", "b.pdf"),
        ]
    ]


def test_pdf_is_rejected_for_a_route_that_takes_none(user):
    write_pdf("b.pdf")
    suite = user.write_suite([build_case("b.pdf")], models=[{"name": "a", "model": "vllm/a"}])
    Path(suite).write_text(Path(suite).read_text().replace(f"base_url: {user.server.url}\n  ", ""))
    assert "takes no PDF (case scan)" in user.expect_error("validate", suite)


def test_media_type_comes_from_the_content(user):
    write_image("a.png", format="JPEG")
    [case] = load(user, [build_case()]).cases
    assert case.attachments[0].media_type == "image/jpeg"


def test_attachments_go_with_the_first_of_the_turns(user):
    image = write_image("a.png")
    user.run([{"turns": ["What is it?", "Sure?"], "attachments": "a.png"}], models="a")
    first, _, second = user.server.requests[-1].turns
    assert (first["content"], second["content"]) == ([QUESTION, build_image_part(image)], "Sure?")


def test_variant_keeps_attachments(user):
    image = write_image("a.png")
    user.run([build_case()], models="a", variants={"brief": {"prompt": "Briefly: {{ prompt }}"}})
    text = {"type": "text", "text": "Briefly: What is it?"}
    assert user.server.requests[0].prompt == [text, build_image_part(image)]


def test_case_overrides_default_attachments(user):
    red, blue = write_image("a.png"), write_image("b.png", "blue")
    cases = ["Same?", {"prompt": "Same?", "attachments": "b.png"}, build_case([])]
    suite = load(user, cases, defaults={"attachments": ["a.png"]})
    assert [[part.url for part in case.attachments] for case in suite.cases] == [[red], [blue], []]
    assert not suite.cases[1].id.endswith("-2")


def test_row_gives_a_path_a_list_or_nothing(user):
    red, blue = write_image("a.png"), write_image("b.png", "blue")
    Path("rows.csv").write_text('n,file\n1,a.png\n2,"[""a.png"", ""b.png""]"\n3,\n')
    case = build_case("{{ file | default('') }}", dataset="rows.csv")
    urls = [[part.url for part in case.attachments] for case in load(user, [case]).cases]
    assert urls == [[red], [red, blue], []]
    suite = user.write_suite([build_case("{{ file }}", dataset="rows.csv")])
    assert "rows.csv:4" in user.expect_error("run", suite)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.png", "there is no file"),
        ("../outside.png", "outside the suite's directory"),
        (".hidden.png", "hidden"),
        ("directory", "not a regular file"),
        ("text.png", "not a PNG, JPEG, GIF, WebP or PDF"),
        ("bitmap.png", "not a PNG, JPEG, GIF, WebP or PDF"),
        ("cut.png", "corrupt image"),
        ("cut.pdf", "corrupt PDF"),
        ("wide.png", "8,000 pixels"),
        ("large.png", "5 MB"),
        ("large.pdf", "10 MB"),
        (["medium.pdf"] * 3, "20 MB in total"),
        (["a.png"] * 21, "limited to 20 attachments"),
        ("https://example.com/a.png", "must be a local file"),
        ("", "must be a path"),
    ],
)
def test_invalid_file_is_rejected_before_any_call(user, name, cause):
    write_noise_image("a.png")
    write_image(".hidden.png", format="PNG")
    write_image("bitmap.png", format="BMP")
    write_image("wide.png", size=(8001, 1))
    png = Path("a.png").read_bytes()
    Path("directory").mkdir()
    content_by_name = {
        "text.png": b"text",
        "cut.png": png[: len(png) // 2],
        "cut.pdf": PDF[:30],
        "large.png": png + bytes(5_000_000),
        "large.pdf": PDF + bytes(10_000_000),
        "medium.pdf": PDF + bytes(7_000_000) + PDF,
    }
    for file_name, content in content_by_name.items():
        if file_name in name:
            Path(file_name).write_bytes(content)
    assert cause in user.expect_error("run", user.write_suite([build_case(name)]))
    assert not user.server.requests


def test_shared_file_is_read_and_hashed_once(user):
    write_noise_image("a.png")
    rows = [{"n": number} for number in range(1000)]
    compute_data_hash.cache_clear()
    cases = load(user, [build_case(prompt="{{ n }}?", dataset=rows)]).cases
    assert len({case.input_id for case in cases}) == 1000
    assert len({id(case.attachments[0].url) for case in cases}) == 1
    assert compute_data_hash.cache_info().misses == 1


def test_shared_file_is_stored_once_across_runs(user):
    image = write_noise_image("a.png")
    for prompt in ("{{ n }}?", "{{ n }}!"):
        user.run([build_case(prompt=prompt, dataset=[{"n": 1}, {"n": 2}])], models="a")
    assert user.run_sql("select text from texts") == [(image,)]
    label = f"[image: image/png {compute_data_hash(image)[:8]}]"
    assert user.run_sql("select prompt from cases limit 1") == [(f"1?\n{label}",)]
    store = user.open_store()
    assert [case.attachments[0].url for case in iter_cases(store, 2)] == [image, image]
    listed_case, _ = iter_cases(store, 2, with_attachments=False)
    assert listed_case.messages[0].sole_text == "1!"
    assert len(listed_case.attachments[0].url) < 100
    assert find_cases_with_text(store, 2, "2!") == [1]
    assert not find_cases_with_text(store, 2, image[40:60])


def test_identity_follows_the_content_of_an_image(user):
    write_image("a.png")
    write_image("renamed.png")
    old = load(user, [build_case()])
    assert diff_suites(old, load(user, [build_case("renamed.png")])).is_empty
    write_image("a.png", "blue")
    new = load(user, [build_case()])
    assert not diff_suites(old, new).is_empty
    assert old.cases[0].input_id != new.cases[0].input_id
    assert old.cases[0].prompt != new.cases[0].prompt


def test_reuse_calls_again_only_for_a_changed_file(user):
    write_image("a.png")
    user.run([build_case()], models="a")
    user("run", "suite.yaml", "--reuse", 1)
    assert len(user.server.requests) == 1
    write_image("a.png", "blue")
    user("run", "suite.yaml", "--reuse", 1)
    assert len(user.server.requests) == 2


def test_edit_follows_its_image_when_rows_move(user):
    write_image("a.png")
    blue = write_image("b.png", "blue")
    rows = [{"file": "a.png"}, {"file": "b.png"}]
    red_case, _ = load(user, [build_case("{{ file }}", dataset=rows)]).cases
    drop_case(Path("suite.yaml"), red_case, reason="blurred")
    [case] = load(user, [build_case("{{ file }}", dataset=rows[::-1])]).cases
    assert case.attachments[0].url == blue


def test_cost_estimate_ignores_the_size_of_a_file(user):
    models = [{"name": "a", "price": {"input": 100, "output": 1}}]
    suite = user.write_suite([build_case()], models=models)
    cost_lines = []
    for size in ((8, 8), (500, 500)):
        write_noise_image("a.png", size=size)
        lines = user("validate", suite).stdout.splitlines()
        cost_lines.append([line for line in lines if "$" in line])
    assert cost_lines[0] == cost_lines[1] != []


def test_validate_lists_the_files_and_shows_no_base64(user):
    write_noise_image("a.png")
    output = user("validate", user.write_suite([build_case()])).stdout
    assert "Attachments: a.png." in output
    assert "[image: image/png " in output
    assert encode_file("a.png")[:20] not in output


DATA = "QUJD" * 40
URL = f"data:image/png;base64,{DATA}"
NATIVE_IMAGE = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": DATA},
}


@pytest.mark.parametrize(
    "part",
    [
        build_image_part(URL),
        {"type": "file", "file": {"file_data": DATA}},
        {"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}},
        {"type": "input_image", "image_url": URL},
        {"type": "document_url", "document_url": URL},
        NATIVE_IMAGE,
        {"type": "tool_result", "content": [NATIVE_IMAGE]},
    ],
)
def test_text_of_a_written_message_has_no_base64(part):
    text = Message({"role": "user", "content": [QUESTION, part]}).text
    assert "What is it?" in text
    assert "QUJD" not in text


@pytest.mark.parametrize("name", ["replies.csv", "replies.json"])
def test_export_then_import_keeps_the_identity_and_the_image(user, name):
    image = write_noise_image("a.png", size=(500, 500))
    user.run([build_case()], models="a")
    assert "base64" not in user.export_replies()[0]["prompt"]
    user("export", "--replies", "-o", name)
    user("import", name, "--db", "copy.db")
    [original] = iter_cases(user.open_store(), 1)
    [imported] = iter_cases(user.open_store("copy.db"), 1)
    assert imported.input_id == original.input_id
    assert [part.url for part in imported.attachments] == [image]
