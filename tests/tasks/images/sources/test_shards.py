import gzip
import io
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import flat, tar

from scalestudy.tasks.images.choices import Choices
from scalestudy.tasks.images.sources import recognise

NAMED = {"train": [(1, "dog"), (2, "cat")], "val": [(3, "cat")]}


def parquet(images, names=None, **columns):
    """As Hugging Face writes it. `images` has grey levels or bytes, and `names` the classes of each column."""
    images = [{"bytes": flat(image) if isinstance(image, int) else image, "path": None} for image in images]
    table = pa.table({"image": images, **columns})
    features = {column: {"names": classes, "_type": "ClassLabel"} for column, classes in (names or {}).items()}
    if names:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


PETS = {"label": ["dog", "cat"]}
HUGGING_FACE = {
    "data/train-00000-of-00002-1f3a.parquet": parquet([1, 8], PETS, label=[0, -1]),
    "data/train-00001-of-00002-be07.parquet": parquet([2], PETS, label=[1]),
    "data/validation-00000-of-00001.parquet": parquet([3], PETS, label=[1]),
    "data/test-00000-of-00001.parquet": parquet([9], PETS, label=[-1]),
    "README.md": "Pets",
}


def test_parquet_keeps_its_class_numbers_and_leaves_unlabelled_images_out(having):
    pack = having(HUGGING_FACE)
    assert (pack(), pack.classes, pack.skipped) == (NAMED, ["dog", "cat"], ["data/test-00000-of-00001.parquet"])
    assert "1 train images have no label, and are left out" in pack.said


@pytest.mark.parametrize(
    "files",
    [
        {"train/0.parquet": parquet([1, 2], label=["dog", "cat"]), "val/0.parquet": parquet([3], label=["cat"])},
        {"all.parquet": parquet([1, 2, 3], {"kind": PETS["label"]}, kind=[0, 1, 1], split=["train", "train", "dev"])},
        {
            "pets-train-0.tar": tar({"./a.cls": b"0\n", "./a.png": flat(1)}),
            "pets-train-1.tar": tar({"./a.cls": b"1", "./a.json": b'{"width": 12}', "./a.PNG": flat(2)}),
            "pets-val-0.tar": tar({"a.png.gz": gzip.compress(flat(3)), "a.cls.gz": gzip.compress(b"1")}),
            "pets-test-0.tar": tar({"a.png": flat(9)}),
            "classnames.txt": "dog\ncat\n",
        },
        {
            "train/0.tar.gz": tar(
                {"a.png": flat(1), "b.png": flat(2), "b.json": b'{"label": "cat"}', "a.json": b'{"label": "dog"}'},
                "w:gz",
            ),
            "val/0.tgz": tar({"v1.0/a.png": flat(3), "v1.0/a.json": b'{"id": 1, "class": "cat"}'}, "w:gz"),
        },
    ],
)
def test_shards_give_their_splits_and_labels(having, files):
    assert having(files)() == NAMED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.parquet": b"PAR1\0\0PAR1"}, "is not a whole Parquet file"),
        ({"train.parquet": parquet([1], label=[[1, 2]])}, "row 1 has several labels"),
        ({"train.parquet": parquet([1], label=[-1])}, "has no image with a label"),
        ({"train.parquet": parquet([1], PETS, label=[2])}, "names 2 classes, but there is a label 2"),
        ({"train.parquet": parquet([1, b"junk"], label=[0, 1])}, "train.parquet: row 2"),
        (
            {"train.parquet": parquet([1], PETS, label=[0]), "val.parquet": parquet([1], {"label": ["a"]}, label=[0])},
            "name their classes differently",
        ),
        ({"0.tar": tar({"a.cls": b"1 2", "a.png": flat(1)})}, "has several labels"),
        ({"0.tar": tar({"a.json": b"{", "a.png": flat(1)})}, "a.json is not JSON"),
        (
            {"0.tar": tar({f"{name}.{end}": b"1" for name in range(20) for end in ("cls", "png")})[:30_000]},
            "not a whole",
        ),
    ],
)
def test_shards_that_are_damaged_or_could_mislabel_are_refused(having, files, message):
    said = having(files).refusal()
    assert message in said
    assert "--tokenizer" not in said


@pytest.mark.parametrize("suffix", ["left.png", "LEFT.PNG", ".left.png"])
def test_one_of_a_samples_images_is_chosen_by_its_suffix_in_any_spelling(having, suffix):
    files = {"a.cls": b"0", "a.left.png": flat(1), "a.right.png": flat(8)}
    files |= {"b.right.png": flat(9), "b.left.png": flat(2), "b.cls": b"1"}
    assert having({"0.tar": tar(files)})(".", "--path-column", suffix) == {"train": [(1, "0"), (2, "1")]}


@pytest.mark.parametrize("options", [(), ("--path-column", "png")])
def test_two_samples_of_one_name_are_refused_as_both_would_get_the_later_label(having, options):
    shard = tar({"a.cls": b"0", "a.png": flat(1), "a.CLS": b"1", "a.PNG": flat(2)})
    assert "is the name of several samples" in having({"0.tar": shard}).refusal(".", *options)


def test_the_images_of_shards_are_not_held_in_memory(having):
    contents = [bytes([number % 256]) * 20_000 for number in range(1000)]
    files = {
        f"{number}.{end}": content
        for number in range(300)
        for end, content in (("cls", b"0"), ("png", contents[0] * 3))
    }
    folder = having({"a.parquet": parquet(contents, label=[0] * 1000), "a.tar.gz": tar(files, "w:gz")}).folder
    for name in ("a.parquet", "a.tar.gz"):
        tracemalloc.start()
        part = recognise(folder / name, Choices()).open().parts["train"]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 5e6 < 3 * 5e6 < sum(len(part.read(index)) for index in range(len(part.labels)))


@settings(max_examples=25)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=6), st.randoms(), st.sampled_from(["w", "w:gz"]))
def test_a_samples_files_may_come_in_any_order(tmp_path_factory, labels, random, mode):
    files = [(f"{place}.cls", str(label).encode()) for place, label in enumerate(labels)]
    files += [(f"{place}.jpg", bytes([place])) for place in range(len(labels))]
    random.shuffle(files)
    (path := tmp_path_factory.getbasetemp() / "shard.tar").write_bytes(tar(dict(files), mode))
    part = recognise(path, Choices()).open().parts["train"]
    assert {part.read(index)[0]: label for index, label in enumerate(part.labels)} == dict(enumerate(labels))
