"""Prints the samples a second of one loader, shuffled and normalised, up to MXNet's arrays."""

import itertools
import json
import sys
import time
from pathlib import Path

import mxnet as mx

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.tasks.images.packed import Split
from scalestudy.training.feed import open_feed
from scalestudy.training.schedule import Schedule

which, spec, folder, seconds = sys.argv[1:]
cell = Cell.from_json(json.loads(spec))


def ours():
    split = Split(Path(folder), "train", cell.dataset_digest)
    feed = open_feed(Schedule(cell, len(split)), 0, split, MXNetReplica(cell, 0, [mx.cpu()]), lambda: None)
    for step in itertools.count():
        (placed,), _ = feed(step)
        yield placed()[0][0]


def theirs():
    varies = cell.augmentation != "none"
    batches = mx.io.ImageRecordIter(
        path_imgrec=f"{folder}/train.rec",
        data_shape=(3, cell.image_size, cell.image_size),
        batch_size=cell.global_batch,
        shuffle=True,
        **{"rand_crop": varies, "rand_mirror": varies, "pad": 4 * (varies and cell.image_size == 32)},
        **{f"{figure}_{channel}": value for figure, value in (("mean", 120), ("std", 60)) for channel in "rgb"},
        **{"preprocess_threads": 2, "ctx": "cpu", "verbose": False},
    )
    while True:
        yield from (batch.data[0] for batch in batches)
        batches.reset()


source = ours() if which == "ours" else theirs()
for images in itertools.islice(source, 10):
    images.wait_to_read()
start, count = time.perf_counter(), 0
while (elapsed := time.perf_counter() - start) < float(seconds):
    next(source).wait_to_read()
    count += cell.global_batch
print(count / elapsed)
