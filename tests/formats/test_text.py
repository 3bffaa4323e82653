"""A file in any encoding is decoded correctly or rejected."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.helpers import SENTENCES
from tui_eval.domain.errors import InputError
from tui_eval.formats.text import list_encoding_notices, open_text

PATH = Path("d.csv")
ASCII_ROWS = "Where is my parcel? It has been a week.\n" * 30_000
WESTERN_PHRASES = [
    *["Hélène", "à demain", "Noël à Genève", "Ça coûte 12 €.", "Ma sœur préfère le thé."],
    *["Müller", "Größe ändern", "España", "¿Dónde está?", "Você está aí?", "São Paulo"],
    *["però", "Perché è così?", "København", "Åsa Sjöström", "Hvað er að frétta?", "½ cup"],
]


def write_and_read(data, encoding=None):
    PATH.write_bytes(data)
    with open_text(PATH, encoding=encoding) as file:
        return file.read()


def list_notices(encoding=None):
    guessed_codecs = {}
    with open_text(PATH, encoding=encoding, guessed_codecs=guessed_codecs):
        return list_encoding_notices(guessed_codecs)


@pytest.mark.parametrize("encoding", SENTENCES)
@pytest.mark.parametrize(
    "before",
    ["text\n", ASCII_ROWS, ASCII_ROWS.replace("\n", " ")],
    ids=["at once", "after many rows", "late in one line"],
)
def test_a_legacy_file_is_read_correctly_or_needs_its_encoding(encoding, before):
    text = before + SENTENCES[encoding] + "\n"
    data = text.encode(encoding)
    assert write_and_read(data, encoding).removeprefix(before) == SENTENCES[encoding] + "\n"
    if encoding in ("cp932", "euc-kr") and before == "text\n":
        assert write_and_read(data) == text
        assert "was read as" in list_notices()[0]
    else:
        with pytest.raises(InputError, match="'encoding'"):
            write_and_read(data)


@pytest.mark.parametrize("layout", ["{}", "id,text\n1,{}\n", "text\nWhere is it?\n{}\nThanks\n"])
@pytest.mark.parametrize("phrase", WESTERN_PHRASES)
def test_a_short_western_file_is_never_garbled(layout, phrase):
    text = layout.format(phrase)
    with suppress(InputError):
        assert write_and_read(text.encode("cp1252")) == text
    assert write_and_read(text.encode("cp1252"), "cp1252") == text
    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        assert write_and_read(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["", "a", "BMI,age\n", "log\n\x1b[31mred\x1b[0m\n"])
def test_ascii_is_read(text):
    assert write_and_read(text.encode()) == text


def test_text_that_is_detected_as_binary_is_read_with_its_encoding():
    assert write_and_read(b"a\x1fb", "utf-8") == "a\x1fb"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("d.csv", "prompt\nHélène\n"),
        ("d.txt", "Hélène\n"),
        ("d.json", '[{"prompt": "Hélène"}]'),
        ("config.yaml", "prompt\nHélène\n"),
    ],
)
def test_init_takes_an_encoding(user, source, text):
    Path("config.yaml").write_text("prompts: ['{{prompt}}']\ntests: file://d.csv\n")
    Path("d.csv" if source == "config.yaml" else source).write_text(text, encoding="cp1252")
    assert "--encoding" in user.expect_error("init", "--from", source)
    user("init", "--from", source, "--encoding", "cp1252")
    assert "Hélène" in user("validate", "suite.yaml").stdout


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff"))
)
def test_utf8_is_never_misread(text):
    assert write_and_read(f"text\n{text}".encode()) == f"text\n{text}"
    assert list_notices() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [ASCII_ROWS + "é", '<meta charset="windows-1251"> é', "text\n" * 900 + "語é" * 90_001],
    ids=["late", "a page in a cell", "longer than the sample"],
)
def test_unicode_is_decoded_correctly_without_a_notice(encoding, text):
    # Compare outside the assert, because pytest is slow to diff large strings.
    is_equal = write_and_read(text.encode(encoding)) == text
    assert is_equal
    assert list_notices() == []


def test_a_named_encoding_overrides_detection():
    assert write_and_read("Καλημέρα".encode("cp1253"), encoding="Windows-1253") == "Καλημέρα"
    assert list_notices("Windows-1253") == []
    assert write_and_read("é".encode("utf-8-sig"), encoding="UTF8") == "é"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"text", "klingon", "not a known encoding"),
        (b"text", "base64", "not a known encoding"),
        ("café au lait".encode("cp1252"), "utf-8", "the file is not in utf-8"),
        ("café au lait".encode(), "cp1252", "the file is in utf-8, not cp1252"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "not text"),
        ("é".encode() * 200_000 + b"\xe9 ", None, "'encoding'"),
    ],
    ids=range(6),
)
def test_a_wrong_encoding_is_rejected(data, encoding, message):
    with pytest.raises(InputError, match=message):
        write_and_read(data, encoding=encoding)


def test_encoding_of_a_large_file_is_detected_again_after_it_changes(tmp_path):
    path = tmp_path / "rows.txt"
    for encoding in ("utf-8", "utf-16"):
        path.write_text("café au lait\n" * 100_000, encoding=encoding)
        with open_text(path) as file:
            assert file.readline() == "café au lait\n"


@pytest.mark.parametrize("control", ["\x01", "\x1b", "\x7f"])
def test_ascii_with_a_control_character_is_read_unchanged(control):
    text = "Where is my parcel?\n" * 100 + control
    assert write_and_read(text.encode()) == text
