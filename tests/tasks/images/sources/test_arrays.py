import gzip
import io
import struct
import zipfile

import h5py
import numpy as np
import pytest
from pictures import pixels, records

COLOUR = np.random.RandomState(0).randint(256, size=(2, 6, 5, 3)).astype(np.uint8)
COLOUR[:, 0, 0, 0] = 1, 2
GREY = np.ascontiguousarray(COLOUR[:, :5, :, 0])
PACKED = {"train": [(1, "1"), (2, "0")]}


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    ("images", "labels", "expected"),
    [
        (COLOUR, [1, 0], COLOUR),
        (COLOUR.transpose(0, 3, 1, 2) / 255, [[1], [0]], COLOUR),
        (np.asfortranarray(COLOUR.astype(np.int64)), [[0, 1], [1, 0]], COLOUR),
        (GREY, [1.0, 0.0], GREY[..., None]),
        (GREY.reshape(2, 25).astype(np.uint16) * 257, [True, False], GREY[..., None]),
    ],
)
def test_any_usual_layout_keeps_its_pixels_and_labels(having, images, labels, expected):
    pack = having({"a.npz": npz(images=images, labels=labels)})
    assert pack("a.npz") == PACKED
    assert all((pixels(image) == expected[1 - label]).all() for label, image in records(pack.out / "train.rec"))


def test_hdf5_groups_are_splits_and_names_are_numbered_once(having):
    pack = having({"a.h5": b""})
    with h5py.File(pack.folder / "a.h5", "w") as file:
        file.create_dataset("train/images", data=COLOUR, compression="gzip")
        file.update({"train/labels": ["fox", "cat"], "X_valid": COLOUR[:1], "y_valid": [b"fox"]})
    assert pack("a.h5") == {"train": [(1, "fox"), (2, "cat")], "val": [(1, "fox")]}


def test_idx_files_are_paired_by_name(having):
    labels = idx(np.uint8([1, 0]))
    files = {"train-images-idx3-ubyte.gz": gzip.compress(idx(GREY)), "train-labels-idx1-ubyte": labels}
    pack = having(files | {"t10k-images.idx3-ubyte": idx(GREY[::-1]), "t10k-labels.idx1-ubyte.gz": labels})
    assert pack() == PACKED | {"test": [(1, "0"), (2, "1")]}


def outside():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("../images.npy", b"")
    return file.getvalue()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.npz": npz(x=GREY, y=[1, 0, 1])}, "3 labels for 2 images"),
        ({"a.npz": npz(x=GREY, y=[[1, 1], [0, 1]])}, "one label for each image"),
        ({"a.npz": npz(x=GREY, y=[-1, 0])}, "no class number"),
        ({"a.npz": npz(x=GREY - 99.0, y=[1, 0])}, "pixels run from 0 to 1"),
        ({"a.npz": npz(x=np.zeros((2, 3072)), y=[1, 0])}, "has the shape (2, 3072)"),
        ({"a.npz": npz(x=GREY, y=np.array([{}, {}]))}, "pickled objects"),
        ({"a.npz": npz(first=GREY, second=[1, 0])}, "it has first, second"),
        ({"a.npz": npz(x=GREY, y=[1, 0])[:-30]}, "cannot be read as NPZ"),
        ({"a.npz": outside()}, "points outside the archive"),
        ({"a.h5": b"nothing"}, "cannot be read as HDF5"),
        ({"images-idx3-ubyte": idx(GREY)}, "has no labels beside it"),
        ({"images-idx3-ubyte": idx(GREY)[:-1], "labels-idx1-ubyte": idx(np.uint8([1, 0]))}, "its header says 66"),
    ],
)
def test_arrays_that_make_no_dataset_are_refused(having, files, message):
    assert message in having(files).refusal(next(iter(files)))


def test_a_folder_may_have_a_file_for_each_split_and_all_share_one_scale(having):
    deep, dark = GREY.astype(np.uint16) * 257, np.full_like(GREY, 255, np.uint16)
    pack = having({"train.npz": npz(x=deep, y=[1, 0], classes=2), "test.npz": npz(testImages=dark, ytest=[1, 0])})
    assert (pack(), pack.skipped) == (PACKED | {"test": [(1, "0"), (1, "1")]}, ["classes"])


def test_hdf5_data_that_lies_in_another_file_is_refused(having):
    pack = having({"a.h5": b""})
    with h5py.File(pack.folder / "a.h5", "w") as file:
        file.update({"x": GREY, "y": [1, 0], "x_test": h5py.ExternalLink("other.h5", "x")})
    assert "x_test points to data outside the file" in pack.refusal("a.h5")
