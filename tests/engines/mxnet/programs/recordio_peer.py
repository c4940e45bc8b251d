"""Reads and writes RecordIO with MXNet's own code."""

import pickle
import sys
from pathlib import Path

from mxnet import recordio

folder = Path(sys.argv[1])


def opened(name, mode):
    return recordio.MXIndexedRecordIO(str(folder / f"{name}.idx"), str(folder / f"{name}.rec"), mode)


def write(name, records):
    file = opened(name, "w")
    for key, record in enumerate(records):
        file.write_idx(key, record)
    file.close()


ours = opened("ours", "r")
(folder / "read.pickle").write_bytes(pickle.dumps([ours.read_idx(key) for key in ours.keys]))
write("theirs", pickle.loads((folder / "records.pickle").read_bytes()))
write("labelled", [recordio.pack((0, 3, 0, 0), b"plain"), recordio.pack((0, [4], 1, 0), b"listed")])
