"""What is known of an image file without decoding it."""

from pathlib import Path

from scalestudy.core.errors import StudyError

MOST_PIXELS = 200_000_000
JPEG = b"\xff\xd8\xff"  # Every JPEG starts with these bytes.
_SUFFIXES = "jpg jpeg jpe jfif png webp bmp tif tiff gif ppm pgm pbm pnm jp2 avif heic heif"
_ENDINGS = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_STARTS = (JPEG, b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")


class TooLarge(StudyError):
    """An image is too large to decode. This ends packing at once, even where damaged images are skipped."""


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def looks_like_image(path: str) -> bool:
    """Whether the file starts as an image does, whatever its name."""
    try:
        if not Path(path).is_file():  # Opening a pipe would wait for good.
            return False
        with Path(path).open("rb") as file:
            start = file.read(12)
    except OSError:
        return False
    is_bitmap = start.startswith(b"BM") and start[6:10] == bytes(4)  # Text may start with BM too, but has no zeros.
    return start.startswith(_STARTS) or start[8:] in (b"WEBP", b"avif") or is_bitmap


def check_size(pixels: int, name: str) -> None:
    if pixels > MOST_PIXELS:
        raise TooLarge(f"{name} has {pixels / 1e6:,.0f} megapixels, over the limit of {MOST_PIXELS // 10**6}")
