import functools
import gzip
import hashlib
import http.server
import pickle
import struct
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pictures import tar
from support import dataset_of

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.named_datasets import SOURCES
from scalestudy.tasks.images.sources.named import fetch, open_named

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
IMAGES = struct.pack(">4I", 0x803, 2, 3, 4) + PIXELS.tobytes()
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 1])
IDX_FILES = list(SOURCES["mnist"].checksums)
CONTENT = dict(zip(IDX_FILES, [IMAGES, LABELS] * 2, strict=True))
MNIST = dataset_of({"source": "mnist"})


def read_source(dataset):
    return open_named(dataset.source, dataset.folder, dataset.mirror).parts


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with a tiny dataset, pinned in place of MNIST."""
    monkeypatch.setenv("SCALESTUDY_CACHE", str(tmp_path / "cache"))
    checksums = {name: hashlib.md5(content).hexdigest() for name, content in CONTENT.items()}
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
    assert np.array_equal(splits["train"].read(1)[..., 0], PIXELS[1])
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


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_downloaded_once_and_checked(files, mirrored, monkeypatch, name):
    (archive,) = (files / file for file in SOURCES[name].checksums)
    archive.write_bytes(tar({"train": pickle.dumps({"data": np.zeros((1, 3072), np.uint8), "labels": [7]})}, "w:gz"))
    with pytest.raises(StudyError, match="is damaged or belongs to another dataset"):
        fetch(name, None, mirrored.mirror)
    checksums = {archive.name: hashlib.md5(archive.read_bytes()).hexdigest()}
    monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], checksums=checksums, url="unused:"))
    fetch(name, None, mirrored.mirror)
    archive.unlink()
    assert open_named(name).parts["train"].labels.tolist() == [7]


def test_imagenet_is_tested_on_its_official_validation_images_and_needs_a_folder():
    assert dataset_of({"source": "imagenet"}).own_splits == {"train": "train", "test": "val"}
    with pytest.raises(StudyError, match="set the dataset's `folder`"):
        fetch("imagenet", None, None)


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
    assert splits["test"].read(9999).shape == (28, 28, 1)
    with pytest.raises(StudyError, match="belongs to another dataset"):
        read_source(replace(MNIST, folder=str(Path(SOURCES["fashion-mnist"].system_folder))))
