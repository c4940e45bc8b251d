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
    split_numbers = np.zeros(len(labels), dtype=np.int8)  # For each image, its split's place in `names`.
    by_class = order[np.argsort(labels[order], kind="stable")]
    class_starts = np.flatnonzero(np.diff(labels[by_class])) + 1
    for images in np.split(by_class, class_starts):
        taken = 0
        # Test comes first, so that it stays the same when only the validation fraction changes.
        for name in sorted(fractions):
            wanted = max(1, round(fractions[name] * len(images)))
            count = min(wanted, len(images) - taken - 1)
            split_numbers[images[taken : taken + count]] = names.index(name)
            taken += count
    splits = {name: order[split_numbers[order] == number] for number, name in enumerate(names)}
    for name, indices in splits.items():
        if len(indices) == 0:
            raise StudyError(f"no class has images to spare for a {name} split; each needs {len(names)} or more")
    return splits
