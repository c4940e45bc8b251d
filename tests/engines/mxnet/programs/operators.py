"""Prints what two of MXNet's generated operators give, and which functions' code they have before and after."""

import json

from scalestudy.engines.mxnet.lazy_operators import lazy_operators

with lazy_operators():
    import mxnet as mx

operators = [mx.nd.clip, mx.sym.FullyConnected]
before = [operator.__code__.co_name for operator in operators]
values = mx.nd.array([-2, 0.5, 2])
clipped = [mx.nd.clip(values, -1, a_max=1).asnumpy().tolist() for _ in range(2)]
layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=7)
after = [operator.__code__.co_name for operator in operators]
print(json.dumps({"before": before, "after": after, "clipped": clipped, "shape": layer.infer_shape(data=(2, 3))[1]}))
