import contextlib
import itertools
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import flat

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.recordio import IMAGE_HEADER, encode, pack_image
from scalestudy.tasks.images.sources.records import open_records

RECORDS = [encode(pack_image(key, key % 2, flat(key))) for key in range(3)]
WHOLE = b"".join(RECORDS)
OFFSETS = list(itertools.accumulate(map(len, RECORDS), initial=0))
INDEX = "".join(f"{key}\t{offset}\n" for key, offset in enumerate(OFFSETS[:3]))
PACKED = {"train": [(0, "0"), (1, "1"), (2, "0")]}


@pytest.mark.parametrize("index", [None, "", "0\t0\n", "0\t0\n1\t64\n2\t9000\n3\t9100\n", "not an index"])
def test_an_index_that_is_missing_stale_or_foreign_is_rebuilt(having, index):
    pack = having({"a.rec": WHOLE} | ({} if index is None else {"a.idx": index}))
    assert pack("a.rec") == PACKED
    assert "the index was rebuilt" in pack.said


@pytest.mark.parametrize(("end", "named"), [(OFFSETS[3] - 5, OFFSETS[2]), (OFFSETS[2], OFFSETS[2])])
def test_a_file_that_is_cut_short_is_refused_with_the_offset(having, end, named):
    said = having({"a.rec": WHOLE[:end], "a.idx": INDEX}).refusal("a.rec")
    assert f"offset {named}" in said
    assert "cut short" in said


def test_records_without_an_image_are_passed_over_and_classes_keep_their_names(having):
    identity = encode(IMAGE_HEADER.pack(2, 0, 0, 0) + struct.pack("<2f", 1, 4))
    pack = having({"train.rec": identity + WHOLE + identity, "val.rec": RECORDS[1], "classes.txt": "zebra\nant\n"})
    assert pack() == {"train": [(0, "zebra"), (1, "ant"), (2, "zebra")], "val": [(1, "ant")]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "a.rec"


@given(st.integers(0, len(WHOLE) - 1), st.binary(max_size=4), st.integers(0, 8))
def test_any_damage_gives_images_that_were_written_or_a_clear_error(path, place, put, cut):
    path.write_bytes(content := WHOLE[:place] + put + WHOLE[place + cut :])
    with contextlib.suppress(StudyError):
        part = open_records({"train": path}).parts["train"]
        assert all(part.read(index) in content for index in range(len(part.labels)))
