import functools
import gzip
import hashlib
import http.server
import struct
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scalestudy.data.catalogue import IDX_FILES, SOURCES, Dataset
from scalestudy.data.sources import read_source
from scalestudy.errors import StudyError

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
IMAGES = struct.pack(">4I", 0x803, 2, 3, 4) + PIXELS.tobytes()
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 1])
CONTENT = dict(zip(IDX_FILES, [IMAGES, LABELS] * 2, strict=True))
MNIST = Dataset("mnist", val_fraction=0.1, test_fraction=0.2, split_seed=0)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with a tiny dataset, pinned in place of MNIST."""
    monkeypatch.setenv("SCALESTUDY_CACHE", str(tmp_path / "cache"))
    checksums = tuple(hashlib.md5(content).hexdigest() for content in CONTENT.values())
    monkeypatch.setitem(SOURCES, "mnist", replace(SOURCES["mnist"], checksums=checksums, url="unused:"))
    (folder := tmp_path / "files").mkdir()
    for name, content in CONTENT.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.fixture
def mirrored(files, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=files)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield replace(MNIST, mirror=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def assert_is_the_tiny_dataset(splits):
    assert np.array_equal(splits["train"].pixels, PIXELS)
    assert splits["test"].labels.tolist() == [7, 1]


def test_a_download_happens_once(files, mirrored):
    assert_is_the_tiny_dataset(read_source(mirrored))
    for path in files.iterdir():
        path.unlink()
    assert_is_the_tiny_dataset(read_source(mirrored))


def test_a_wrong_download_is_refused_and_not_kept(files, mirrored):
    path = files / f"{IDX_FILES[1]}.gz"
    path.write_bytes(gzip.compress(LABELS[:-1] + b"\x02"))
    with pytest.raises(StudyError, match=f"{IDX_FILES[1]}.gz is damaged"):
        read_source(mirrored)
    path.write_bytes(gzip.compress(LABELS))
    assert_is_the_tiny_dataset(read_source(mirrored))


def test_a_failed_download_says_how_to_do_without(files, mirrored):
    (files / f"{IDX_FILES[0]}.gz").unlink()
    with pytest.raises(StudyError, match=r"could not download.*404.*`folder`"):
        read_source(mirrored)


def test_a_folder_may_hold_packed_and_unpacked_files(files):
    (files / f"{IDX_FILES[0]}.gz").unlink()
    with pytest.raises(StudyError, match=f"has no {IDX_FILES[0]}"):
        read_source(replace(MNIST, folder=str(files)))
    (files / "train-images.idx3-ubyte").write_bytes(IMAGES)
    assert_is_the_tiny_dataset(read_source(replace(MNIST, folder=str(files))))


def test_where_the_files_are_is_no_part_of_the_digest():
    assert replace(MNIST, folder="a", mirror="b").digest == MNIST.digest
    assert replace(MNIST, split_seed=1).digest != MNIST.digest


@pytest.mark.needs("dataset-fashion-mnist", path=SOURCES["fashion-mnist"].system_folder)
def test_debian_s_fashion_mnist_has_the_pinned_content():
    splits = read_source(replace(MNIST, source="fashion-mnist"))
    assert np.bincount(splits["train"].labels).tolist() == [6000] * 10
    assert splits["test"].pixels.shape == (10000, 28, 28)
    with pytest.raises(StudyError, match="belongs to another dataset"):
        read_source(replace(MNIST, folder=str(Path(SOURCES["fashion-mnist"].system_folder))))
