"""On two ranks: prints the largest error of the bucketed sums, without and with a copy through a host context, and
that of a mean in half precision."""

import mxnet as mx
import numpy as np

from scalestudy.engines.mxnet.allreduce import BUCKET_BYTES, Bucket, _groups
from scalestudy.engines.mxnet.flat import MPICollectives
from scalestudy.engines.mxnet.world import MPIWorld

world = MPIWorld(2)
shapes = [(3, 5), (1,), (BUCKET_BYTES // 2 + 3,), (2, 3, 4), (7,)]  # Fused ones, around one that is sent in pieces.
values = [np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in shapes]
for host in (None, mx.cpu(1)):
    gradients = [mx.nd.array(one * (world.rank + 1)) for one in values]
    buckets = [Bucket(group, host) for group in _groups(gradients)]
    for bucket in buckets:
        bucket.fill()
        mx.nd.waitall()
        bucket.reduce(world)
    sums = [total.asnumpy() for bucket in buckets for total in bucket.sums]
    errors = world.gather(max(np.abs(total - 3 * one).max() for total, one in zip(sums, values, strict=True)))
    if world.rank == 0:
        print(max(errors))

by_rank = np.random.RandomState(0).randn(2, BUCKET_BYTES // 2 + 3).astype(np.float32)  # Whole pieces and a short one.
vector = mx.nd.array(by_rank[world.rank])
vector.wait_to_read()
MPICollectives(world).average_as_halves(vector, 2)
errors = world.gather(np.abs(vector.asnumpy() - np.add(*(by_rank / 2).astype(np.float16))).max())
if world.rank == 0:
    print(max(errors))
