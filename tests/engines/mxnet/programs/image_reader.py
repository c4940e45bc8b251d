"""Saves what MXNet's two readers get from a file of images with the given channels, rows and columns."""

import sys

import mxnet as mx
import numpy as np

path, out, *sizes = sys.argv[1:]
shape = tuple(map(int, sizes))
batches = mx.io.ImageRecordIter(path_imgrec=path, data_shape=shape, batch_size=1, ctx="cpu")
pixels, labels = zip(*((batch.data[0].asnumpy(), batch.label[0].asnumpy()) for batch in batches), strict=True)
images = [image.asnumpy() for image, _ in mx.gluon.data.vision.ImageRecordDataset(path, flag=shape[0] // 3)]
np.savez(
    out, iterator=np.concatenate(pixels), dataset=np.transpose(images, (0, 3, 1, 2)), labels=np.concatenate(labels)
)
