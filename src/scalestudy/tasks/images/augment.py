"""The named strengths of augmentation, as changes to a batch that follow from each sample's random numbers."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Strength:
    shift: bool = False
    flip: bool = False
    zoom: bool = False
    jitter: bool = False
    mixup: bool = False


# One for each of `core.levels.AUGMENTATIONS`. A cell's name has only the key, so a change to what one does needs a
# new `cell.PROTOCOL`.
STRENGTHS = {
    "none": Strength(),
    "light": Strength(shift=True),
    "medium": Strength(shift=True, flip=True),
    "strong": Strength(zoom=True, flip=True),
    "heavy": Strength(zoom=True, flip=True, jitter=True, mixup=True),
}
SHIFT = 1 / 8  # The longest shift, as a share of the side: CIFAR's usual 4 pixels.
SMALL_SIDE = 64  # Images of up to this many pixels a side count as small.
LEAST_AREA = {"small": 0.4, "large": 0.08}  # A twelfth of a 32-pixel image would show nothing of its class.
JITTER = 0.4
MIXUP_ALPHA = 0.2
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


class Draws(NamedTuple):
    """Uniform numbers from [0, 1), with an element for each sample."""

    top: Floats
    left: Floats
    area: Floats
    aspect: Floats
    flip: Floats
    brightness: Floats
    contrast: Floats
    saturation: Floats
    mix: Floats

    def of_samples(self, start: int, stop: int) -> "Draws":
        return Draws(*(numbers[start:stop] for numbers in self))


def draws(seed: int, epoch: int, places: range) -> Floats:
    """A row for each place in the epoch's order. Philox can start anywhere, so a worker draws only its own."""
    blocks = math.ceil(len(Draws._fields) / 4)  # Each value of Philox's counter gives four numbers.
    stream = np.random.Philox(key=np.array([seed, epoch], dtype=np.uint64), counter=places.start * blocks)
    bits = stream.random_raw((len(places), 4 * blocks))[:, : len(Draws._fields)]
    return np.asarray((bits >> np.uint64(40)) / 2**24, dtype=np.float32)


def zoomed_boxes(drawn: Draws, rows: int | NDArray[np.int64], columns: int | NDArray[np.int64], side: int) -> Floats:
    """Top, left, height and width of a random resized crop, for a model that takes `side` pixels."""
    least = LEAST_AREA["small" if side <= SMALL_SIDE else "large"]
    area = (least + (1 - least) * drawn.area) * rows * columns
    aspect = (4 / 3) ** (2 * drawn.aspect - 1)
    height, width = np.minimum(np.sqrt(area / aspect), rows), np.minimum(np.sqrt(area * aspect), columns)
    return np.array([drawn.top * (rows - height), drawn.left * (columns - width), height, width], np.float32).T


def shifted(pixels: NDArray[np.uint8], drawn: Draws) -> NDArray[np.uint8]:
    """The images, each padded with black and cut back to size at a random place."""
    count, channels, rows, columns = pixels.shape
    pad = max(1, int(SHIFT * min(rows, columns)))
    padded = np.zeros((count, channels, rows + 2 * pad, columns + 2 * pad), dtype=np.uint8)
    # With a whole row as one element, numpy copies at a third of the cost.
    whole_row = f"V{columns}"
    offsets = 2 * pad + 1
    by_image, by_channel, by_row, _ = padded.strides
    # windows[image, top, left] is a view of the padded image's crop with that corner.
    shape = (count, offsets, offsets, channels, rows)
    strides = (by_image, by_row, 1, by_channel, by_row)
    windows: NDArray[Any] = np.ndarray(shape, whole_row, padded, 0, strides)
    windows[:, pad, pad] = np.ascontiguousarray(pixels).view(whole_row)[..., 0]
    top = (drawn.top * offsets).astype(np.int64)
    left = (drawn.left * offsets).astype(np.int64)
    return np.asarray(windows[np.arange(count), top, left].view(np.uint8).reshape(pixels.shape))


def flip(pixels: NDArray[np.uint8], drawn: Draws) -> None:
    """Mirror half of the images, in place. Swapping the bytes of whole words is several times faster than a slice."""
    word_bytes = next(size for size in (8, 4, 2, 1) if pixels.shape[3] % size == 0)
    words = pixels.view(f"u{word_bytes}")
    chosen = drawn.flip < 0.5
    words[chosen] = words[chosen].byteswap(inplace=True)[..., ::-1]


def jitter(images: Floats, drawn: Draws) -> None:
    """Change the brightness, contrast and saturation of pixels from 0 to 255, in place."""
    brightness, contrast, saturation = (
        (1 + JITTER * (2 * numbers - 1)).reshape(-1, 1, 1, 1)
        for numbers in (drawn.brightness, drawn.contrast, drawn.saturation)
    )
    grey = np.einsum("nchw,c->nhw", images, _LUMA)[:, np.newaxis] if images.shape[1] == 3 else images.copy()
    images *= brightness * contrast * saturation
    images += brightness * (contrast * (1 - saturation) * grey + (1 - contrast) * grey.mean((2, 3), keepdims=True))
    np.clip(images, 0, 255, out=images)


def mixed(values: Floats, drawn: Draws) -> Floats:
    """Mixup of each sample with the next, which a worker has at hand. The last only serves as a partner."""
    quantiles = _beta_quantiles()
    shares = quantiles[(drawn.mix[:-1] * len(quantiles)).astype(np.int64)]
    shares = np.expand_dims(shares, tuple(range(1, values.ndim)))
    return np.asarray(shares * values[:-1] + (1 - shares) * values[1:])


@cache
def _beta_quantiles() -> Floats:
    """Sorted shares for mixup. A sample keeps the larger of the two, so that none drops out of its epoch."""
    shares = np.random.RandomState(0).beta(MIXUP_ALPHA, MIXUP_ALPHA, 4096)
    return np.asarray(np.sort(np.maximum(shares, 1 - shares)), dtype=np.float32)
