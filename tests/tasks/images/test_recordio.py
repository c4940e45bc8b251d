import contextlib
import pickle
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import in_mxnet

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.recordio import MAGIC, encode, pack_image, scan, unpack_image, write_records

payloads = st.lists(st.sampled_from([MAGIC, b"abcd"]) | st.binary(max_size=5), max_size=6).map(b"".join)


def read_records(path):
    return (payload for *_, payload in scan(path))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "a.rec"


def test_a_payload_is_cut_at_each_aligned_magic_word():
    stored = "0a23d7ce 04000020 61626364 0a23d7ce 00000040 0a23d7ce 03000060 78797a00"
    assert encode(b"abcd" + MAGIC + MAGIC + b"xyz") == bytes.fromhex(stored)


@given(st.lists(payloads, max_size=5))
def test_what_is_written_is_read(path, records):
    path.write_bytes(b"".join(map(encode, records)))
    assert list(read_records(path)) == records


@given(payloads, st.data())
def test_a_cut_inside_a_record_is_an_error(path, payload, data):
    whole = encode(payload)
    path.write_bytes(whole[: data.draw(st.integers(1, len(whole) - 1))])
    with pytest.raises(StudyError, match="offset 0 is cut short"):
        list(read_records(path))


@given(payloads | payloads.map(lambda tail: encode(b"first") + tail))
def test_any_bytes_give_records_that_fill_the_file_or_a_clear_error(path, content):
    path.write_bytes(content)
    with contextlib.suppress(StudyError):
        assert sum(len(encode(record)) for record in read_records(path)) >= len(content)


@given(st.integers(0, 2**24), st.binary(max_size=9))
def test_a_label_survives(label, image):
    assert unpack_image(pack_image(7, label, image)) == (label, image)


def test_a_label_that_float32_would_change_is_refused():
    with pytest.raises(StudyError, match="float32"):
        pack_image(0, 2**24 + 1, b"")


@pytest.mark.slow
def test_mxnet_reads_our_files_and_we_read_its(tmp_path):
    draw = random.Random(0)
    pieces = [MAGIC, MAGIC, b"a", b"bc", b"defg"]
    records = [b"".join(draw.choices(pieces, k=draw.randrange(1, 9))) for _ in range(300)]
    (tmp_path / "records.pickle").write_bytes(pickle.dumps(records))
    write_records(tmp_path / "ours.rec", records)

    in_mxnet("recordio_peer.py", tmp_path)

    assert pickle.loads((tmp_path / "read.pickle").read_bytes()) == records
    assert list(read_records(tmp_path / "theirs.rec")) == records
    for kind in ("rec", "idx"):
        assert (tmp_path / f"ours.{kind}").read_bytes() == (tmp_path / f"theirs.{kind}").read_bytes()
    assert [unpack_image(one) for one in read_records(tmp_path / "labelled.rec")] == [(3, b"plain"), (4, b"listed")]
