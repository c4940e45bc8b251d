"""Whatever the file, every reader must see what a viewer shows."""

import struct
import zlib

import numpy as np
import pytest
from pictures import encoded, flat, pixels, records
from PIL import Image
from support import in_mxnet

ORANGE, WHITE = (200, 100, 0), (255, 255, 255)
SIZE = (96, 80)
NOISE = encoded(Image.fromarray(np.random.RandomState(0).randint(256, size=(80, 96, 3)).astype(np.uint8)), "JPEG")


def turned(kind):
    """Stored on its side. Upright, its top half is orange."""
    image = Image.new("RGB", SIZE[::-1], WHITE)
    image.paste(ORANGE, (0, 0, 40, 96))
    (exif := Image.Exif())[0x0112] = 6
    return encoded(image, kind, exif=exif)


def plain(mode, colour, kind, **options):
    return encoded(Image.new(mode, SIZE, colour), kind, **options)


PALETTE = Image.new("P", SIZE)
PALETTE.putpalette(ORANGE)
FILES = {
    **{f"a.{kind}": (plain("RGB", ORANGE, kind), ORANGE) for kind in ("JPEG", "webp", "bmp", "tiff", "gif")},
    "png.jpg": (plain("RGB", ORANGE, "PNG"), ORANGE),
    "webp.jpg": (plain("RGB", ORANGE, "WEBP"), ORANGE),
    "cmyk.jpg": (plain("CMYK", (55, 155, 255, 0), "JPEG"), ORANGE),
    "grey.jpg": (plain("L", 90, "JPEG"), (90, 90, 90)),
    "palette.png": (encoded(PALETTE), ORANGE),
    "clear palette.png": (encoded(PALETTE, transparency=0), WHITE),
    "deep.png": (plain("I;16", 90 * 257, "PNG"), (90, 90, 90)),
    "deep.tif": (plain("I;16", 90 * 257, "TIFF"), (90, 90, 90)),
    "half clear.png": (plain("RGBA", (0, 0, 0, 128), "PNG"), (127, 127, 127)),
    "clear grey.png": (plain("LA", (0, 0), "PNG"), WHITE),
    "turned.jpg": (turned("JPEG"), ORANGE),
    "turned.png": (turned("PNG"), ORANGE),
}
BY_CLASS = {f"{number:02}/{name}": content for number, (name, (content, _)) in enumerate(FILES.items())}
COLOURS = np.array([colour for _, colour in FILES.values()])


@pytest.mark.parametrize(
    ("options", "shape"), [((), (80, 96, 3)), (("--resize", 70), (70, 84, 3)), (("--resize", 20), (20, 24, 3))]
)
def test_each_kind_of_image_is_packed_as_a_viewer_shows_it(having, options, shape):
    (pack := having(BY_CLASS))(".", *options)
    for label, image in records(pack.out / "train.rec"):
        assert pixels(image).shape == shape
        assert np.abs(pixels(image)[2, [2, -3]] - COLOURS[label]).max() <= 4, list(FILES)[label]
        assert b"Exif" not in image


@pytest.mark.slow
def test_both_of_mxnet_s_readers_see_the_same(having, tmp_path):
    (pack := having(BY_CLASS))()
    in_mxnet("image_reader.py", pack.out / "train.rec", tmp_path / "read.npz", 3, 80, 96)
    read = np.load(tmp_path / "read.npz")
    assert sorted(read["labels"]) == list(range(len(FILES)))
    for reader in ("iterator", "dataset"):
        assert np.abs(read[reader][:, :, 2, -3] - COLOURS[read["labels"].astype(int)]).max() <= 4


def test_an_image_that_needs_no_change_keeps_its_bytes(having):
    (pack := having({"a/a.jpg": NOISE, "b/a.png": flat(3)}))()
    assert sorted(records(pack.out / "train.rec")) == [(0, NOISE), (1, flat(3))]


BAD = {
    "half.jpg": NOISE[:3000],
    "closed.jpg": NOISE[:3000] + b"\xff\xd9",
    "zero.jpg": b"",
    "page.jpg": "<!doctype html>",
}
BAD["half.png"] = encoded(Image.fromarray(pixels(NOISE)))[:3000]


@pytest.mark.parametrize("options", [(), ("--resize", 16)])
def test_all_damaged_files_are_in_one_error_or_are_skipped_and_counted(having, options):
    pack = having({"cat/a.png": 1, "dog/z.png": 2} | {f"dog/{name}": content for name, content in BAD.items()})
    said = pack.refusal(".", *options)
    assert all(f"dog/{name}: it is" in said for name in BAD)
    assert pack(".", "--skip-bad", *options) == {"train": [(1, "cat"), (2, "dog")]}
    assert pack.skipped == sorted(f"dog/{name}" for name in BAD)


def huge_png():
    header = b"IHDR" + struct.pack(">II", 20_000, 10_001) + flat(0)[24:29]
    return flat(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + flat(0)[33:]


@pytest.mark.parametrize(
    "content",
    [huge_png(), NOISE.replace(struct.pack(">HH", 80, 96), struct.pack(">HH", 20_000, 10_001), 1)],
    ids=["png", "jpeg"],
)
def test_an_image_over_200_megapixels_is_refused_from_its_header(having, content):
    assert "huge.jpg: it has 200 megapixels, over the limit" in having({"a/huge.jpg": content, "b/a.png": 1}).refusal()
