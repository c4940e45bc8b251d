"""Stratified, seeded splits."""

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError

Indices = NDArray[np.int64]


def carve(labels: Indices, fractions: dict[str, float], seed: int) -> dict[str, Indices]:
    """Give each named split its fraction of every class, and `train` the rest. Each split comes out shuffled.

    A split gets at least one image of a class, unless that would leave none to train on.
    """
    # RandomState's stream is frozen; Generator's may change with numpy's version.
    order = np.random.RandomState(seed).permutation(len(labels))
    names = ["train", *fractions]
    owner = np.zeros(len(labels), dtype=np.int8)
    by_class = order[np.argsort(labels[order], kind="stable")]
    for members in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        taken = 0
        # Test comes first, so that it stays the same when only the validation fraction changes.
        for name in sorted(fractions):
            count = min(max(1, round(fractions[name] * len(members))), len(members) - taken - 1)
            owner[members[taken : taken + count]] = names.index(name)
            taken += count
    splits = {name: order[owner[order] == number] for number, name in enumerate(names)}
    if empty := [name for name, indices in splits.items() if not len(indices)]:
        raise StudyError(f"no class has images to spare for a {empty[0]} split; each needs {len(names)} or more")
    return splits
