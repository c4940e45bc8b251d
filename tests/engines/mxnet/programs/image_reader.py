"""Saves what MXNet's ImageRecordIter reads from a file of 28 x 28 grey images."""

import sys

import mxnet as mx
import numpy as np

batches = mx.io.ImageRecordIter(path_imgrec=sys.argv[1], data_shape=(1, 28, 28), batch_size=100, ctx="cpu")
pixels, labels = zip(*((batch.data[0].asnumpy(), batch.label[0].asnumpy()) for batch in batches), strict=True)
np.savez(sys.argv[2], pixels=np.concatenate(pixels), labels=np.concatenate(labels))
