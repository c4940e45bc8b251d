"""Prints, for each model given as name:image_size, its output's width for 7 classes; and GluonCV's own names."""

import json
import sys

import mxnet as mx
from gluoncv.model_zoo import get_model_list

from scalestudy.engines.mxnet.images import can_hybridize, named_model

widths = {}
for name, size in (word.split(":") for word in sys.argv[1:]):
    net = named_model(name, 7)
    shape = (1, 3, int(size), int(size))
    if can_hybridize(name):
        widths[name] = [width for _, width in net(mx.sym.var("data")).infer_shape(data=shape)[1]]
    else:
        net.initialize(mx.init.Zero())
        widths[name] = [net(mx.nd.zeros(shape)).shape[1]]
print(json.dumps({"widths": widths, "zoo": list(get_model_list())}))
