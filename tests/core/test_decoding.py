import zipfile

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError

MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
ACCENTED = "éèàüñçßÅ€±\N{MULTIPLICATION SIGN}\N{RIGHT SINGLE QUOTATION MARK}"


@pytest.fixture(scope="module")
def text_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def write_and_read(content):
        path.write_bytes(content)
        return open_table(path, newline="").read()

    return write_and_read


def is_utf_8(content):
    return content.decode(errors="ignore").encode() == content


@given(st.text(st.characters(codec="utf-8", exclude_characters=MARK + "\0ÿþ")))
@example("AàBbÂa")  # Judged as prose, its UTF-8 would be read as Windows-1252.
@example("# coding: cp1252\nthé")
def test_any_unicode_text_is_read_as_it_was_written(text_of, text):
    assert text_of(text.encode()) == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"):
        assert text_of((MARK + text).encode(encoding)) == text


@given(st.text("aB1.,;\t\r\n " + ACCENTED))
@example("é")
@example("üñb.€ßüéßàÅ\n€")  # Judged as prose, this would be refused.
def test_windows_1252_is_read_as_it_was_written_unless_it_is_utf_8_too(text_of, text):
    content = text.encode("cp1252")
    assert text_of(content) == (content.decode() if is_utf_8(content) else text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_million_lines_may_have_their_only_accent_at_the_end(text_of, encoding):
    text = "cats/001.jpg,cat\n" * 1_000_000 + "thé/1.jpg,thé\n"
    lines = text_of(text.encode(encoding)).splitlines()
    assert (len(lines), lines[0], lines[-1]) == (1_000_001, "cats/001.jpg,cat", "thé/1.jpg,thé")


@pytest.mark.parametrize("content", ["名前,、\n".encode("shift-jis"), "path,label\n".encode("utf-16")[:-1]])
def test_another_encoding_or_damaged_text_is_refused(text_of, content):
    with pytest.raises(StudyError, match="save it as CSV in UTF-8"):
        text_of(content)


def test_a_spreadsheets_own_file_is_refused_with_advice(tmp_path):
    with zipfile.ZipFile(tmp_path / "speeds.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(StudyError, match="is a spreadsheet's own file; save it as CSV"):
        open_table(tmp_path / "speeds.xlsx")
