"""Prints the types in a cell's graphs. MXNet can build a graph in half precision on a CPU, but not run it."""

import json
import sys

import mxnet as mx
import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet.replica import MXNetReplica

replica = MXNetReplica(Cell.from_json(json.loads(sys.argv[1])), 0, [mx.cpu()])
loss = replica._loss(replica._net(mx.sym.var("data", dtype="float32")), mx.sym.var("label", dtype="float32"))
inner = loss.get_internals()
types = dict(zip(inner.list_outputs(), (np.dtype(kind).name for kind in inner.infer_type()[1]), strict=True))
found = {
    "layers": {kind for name, kind in types.items() if ("conv" in name or "dense" in name) and "fwd" in name},
    "weights": {kind for name, kind in types.items() if name.endswith("_weight")},
    "loss": {types[loss.list_outputs()[0]]},
    "scoring": {replica._predict(mx.nd.zeros((2, 1, 28, 28))).asnumpy().dtype.name},
}
print(json.dumps({key: sorted(kinds) for key, kinds in found.items()}))
