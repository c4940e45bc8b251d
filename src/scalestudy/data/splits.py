"""Stratified, seeded splits."""

import numpy as np
from numpy.typing import NDArray

from scalestudy.errors import StudyError

Indices = NDArray[np.int64]


def carve(labels: Indices, fractions: dict[str, float], seed: int) -> dict[str, Indices]:
    """Give each named split its fraction of every class, and `train` the rest. Each split comes out shuffled."""
    # RandomState's stream is frozen; Generator's may change with numpy's version.
    order = np.random.RandomState(seed).permutation(len(labels))
    names = ["train", *fractions]
    owner = np.zeros(len(labels), dtype=np.int64)
    for label in np.unique(labels):
        members = order[labels[order] == label]
        taken = 0
        # Test comes first, so that it stays the same when only the validation fraction changes.
        for name in sorted(fractions):
            count = max(1, round(fractions[name] * len(members)))
            owner[members[taken : taken + count]] = names.index(name)
            taken += count
        if taken >= len(members):
            raise StudyError(
                f"class {label} has {len(members)} images and none is left to train on; "
                "lower val_fraction or test_fraction"
            )
    return {name: order[owner[order] == number] for number, name in enumerate(names)}
