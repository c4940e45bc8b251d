"""Prints the samples a second of one loader, shuffled and normalised, up to MXNet's arrays."""

import itertools
import json
import sys
import time
from pathlib import Path

import mxnet as mx

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.tasks.registry import task_of
from scalestudy.training.data_rank import DataRank
from scalestudy.training.feed import split_feed
from scalestudy.training.schedule import Schedule

which, spec, folder, seconds = sys.argv[1:]
cell = Cell.from_json(json.loads(spec))


def ours():
    split = task_of(cell).open_split(cell, Path(folder), "train", {})
    replica = MXNetReplica(cell, 0, [mx.cpu()])
    feed = split_feed(Schedule(cell, len(split)), DataRank.of(cell, 0), split, replica, lambda: None)
    for step in itertools.count():
        (placed,), _ = feed(step)
        yield placed()[0][0]


def theirs():
    is_augmented = cell.augmentation != "none"
    pad = 4 if is_augmented and cell.image_size == 32 else 0
    batches = mx.io.ImageRecordIter(
        path_imgrec=f"{folder}/train.rec",
        data_shape=(3, cell.image_size, cell.image_size),
        batch_size=cell.global_batch,
        shuffle=True,
        rand_crop=is_augmented,
        rand_mirror=is_augmented,
        pad=pad,
        preprocess_threads=2,
        ctx="cpu",
        verbose=False,
        **{f"mean_{channel}": 120 for channel in "rgb"},
        **{f"std_{channel}": 60 for channel in "rgb"},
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
