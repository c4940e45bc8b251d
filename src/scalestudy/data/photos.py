"""Crops of images that are too large, or too unlike in size, to be kept decoded."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from numpy.typing import NDArray

from scalestudy.data import augment
from scalestudy.data.augment import Draws, Floats, Strength
from scalestudy.data.images import Pixels, resized
from scalestudy.data.packed import Split

CENTRE = 224 / 256  # Of the shorter side, as is usual for ImageNet.


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    threads = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))  # The worker's own cores.
    return ThreadPoolExecutor(threads), threads


def crops(
    split: Split, indices: NDArray[np.int64], strength: Strength, drawn: Draws | None, shape: tuple[int, int]
) -> Floats:
    """Augmented and normalised, with the channels and the side in `shape`. Each image is finished while it is in the
    processor's cache."""
    channels, side = shape
    images = np.empty((len(indices), channels, side, side), dtype=np.float32)

    def fill(places: range) -> None:
        for place in places:
            own = drawn and Draws(*(values[place : place + 1] for values in drawn))
            image = images[place : place + 1]
            image[...] = _crop(split.records.image(indices[place]), strength, own, side).transpose(2, 0, 1)
            if own and strength.jitter:
                augment.jitter(image, own)
            image -= split.mean
            image *= 1 / split.std

    pool, threads = _pool()
    for _ in pool.map(fill, (range(first, len(indices), threads) for first in range(threads))):
        pass
    return images


def _crop(pixels: Pixels, strength: Strength, drawn: Draws | None, side: int) -> Pixels:
    rows, columns = pixels.shape[:2]
    if drawn and strength.zoom:
        top, left, height, width = augment.zoomed_boxes(drawn, rows, columns, side)[0].astype(int).tolist()
    else:  # An image that is no larger than the model's loses nothing of its shorter side.
        height = width = min(rows, columns, max(side, round(CENTRE * min(rows, columns))))
        top, left = (rows - height) // 2, (columns - width) // 2
        if drawn and strength.shift and height == rows == columns:
            pixels = augment.shifted(pixels.transpose(2, 0, 1)[np.newaxis], drawn)[0].transpose(1, 2, 0)
        elif drawn and strength.shift:
            top, left = int(drawn.top[0] * (rows - height + 1)), int(drawn.left[0] * (columns - width + 1))
    pixels = pixels[top : top + max(1, height), left : left + max(1, width)]
    if pixels.shape[:2] != (side, side):
        pixels = resized(pixels, side, side)
    return pixels[:, ::-1] if drawn and strength.flip and drawn.flip[0] < 0.5 else pixels
