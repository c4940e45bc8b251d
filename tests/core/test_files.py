import pytest

from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json, replacing
from scalestudy.core.locks import is_held, try_lock


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")

    def write_half():
        with replacing(path) as scratch:
            scratch.write_text("ha")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 99}', "upgrade scalestudy"), ('{"format_ver', "damaged"), ("[]", "dam")]
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(StudyError, match=message):
        read_json(tmp_path / "a.json")


def test_a_lock_has_one_holder_until_it_is_closed(tmp_path):
    path = tmp_path / "lock"
    with try_lock(path):
        assert is_held(path)
        assert try_lock(path) is None
    assert not is_held(path)
