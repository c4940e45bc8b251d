"""Decodes any image to what a viewer shows, and encodes it in a form that MXNet reads."""

import io
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.augment import SMALL_SIDE
from scalestudy.tasks.images.formats import JPEG, check_size

Pixels = NDArray[np.uint8]  # Indexed by row, column and channel; grey or RGB.
Image.MAX_IMAGE_PIXELS = None  # `check_size` has the limit.
warnings.filterwarnings("ignore", module="PIL")  # Pillow warns of odd metadata, which changes no pixel.
# EPS and the like are left out, since Pillow would start another program for them.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF")
_TURNED_ORIENTATIONS = range(2, 9)  # EXIF's orientation 1 is upright, and these are turned or mirrored.
_LONGEST_JPEG_SIDE = 65_000
_JPEG_EXIF_MARKER, _JPEG_PIXELS_MARKER = b"\xff\xe1", b"\xff\xda"
_PNG_END = b"IEND\xaeB`\x82"


class BadImage(StudyError):
    """One image cannot be used. Its message is a clause about the image, such as "it is empty"."""


class Prepared(NamedTuple):
    """An image as it is packed."""

    content: bytes
    rows: int
    columns: int


class _JpegHeader(NamedTuple):
    rows: int
    columns: int
    is_grey: bool


class _Seen(NamedTuple):
    """An image as a viewer shows it."""

    pixels: Pixels
    file_format: str | None = None
    is_plain_png: bool = False  # Whether it is a PNG of which any decoder gives these pixels.


def prepare(image: bytes | Pixels, resize: int | None, quality: int) -> Prepared:
    """Check an image, turn it upright, and bring its shorter side to `resize`. A file that is so keeps its bytes."""
    if isinstance(image, bytes):
        prepared = _prepare_plain_jpeg(image, resize, quality)
        if prepared:
            return prepared
    seen = _as_seen(image)
    rows, columns = seen.pixels.shape[:2]
    if resize is not None and resize != min(rows, columns):
        return _encoded(resized(seen.pixels, *_fitted(rows, columns, resize)), quality)
    if seen.is_plain_png and isinstance(image, bytes):
        return Prepared(image, rows, columns)
    return _encoded(seen.pixels, quality if seen.file_format in _LOSSY_FORMATS else None)


def _prepare_plain_jpeg(content: bytes, resize: int | None, quality: int) -> Prepared | None:
    """The fast path, through libjpeg alone. None if the file needs Pillow."""
    header = _plain_jpeg_header(content)
    if header is None:
        return None
    rows, columns, is_grey = header
    if resize is None or resize == min(rows, columns):
        # At an eighth of the size every byte is still read, at a fraction of the cost.
        trial = _fast_decode(content, grey=True, min_height=1, min_width=1)
        return None if trial is None else Prepared(content, rows, columns)
    pixels = _fast_decode(content, is_grey, **_scale_hint(rows, columns, resize))
    return None if pixels is None else _encoded(resized(pixels, *_fitted(rows, columns, resize)), quality)


def decode(content: bytes, channels: int, is_prepared: bool) -> Pixels:
    """A JPEG that `prepare` has made is known to be plain. One from a .rec that is used in place may not be."""
    is_plain_jpeg = content.startswith(JPEG) if is_prepared else _plain_jpeg_header(content) is not None
    pixels = _fast_decode(content, grey=channels == 1) if is_plain_jpeg else None
    if pixels is None:
        pixels = _as_seen(content).pixels
    return pixels if pixels.shape[2] == channels else np.repeat(pixels, channels, axis=2)


def resized(pixels: Pixels, rows: int, columns: int) -> Pixels:
    import cv2  # The import takes a tenth of a second, which packing without a resize is spared.

    cv2.setNumThreads(0)  # The caller has a thread for each core.
    # From a reduction of 2, bilinear sampling would pass over pixels.
    method = cv2.INTER_AREA if pixels.shape[0] >= 2 * rows else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (columns, rows), interpolation=method), np.uint8).reshape(rows, columns, -1)


def _fitted(rows: int, columns: int, side: int) -> tuple[int, int]:
    """The rows and columns of an image whose shorter side has been brought to `side`."""
    shorter = min(rows, columns)
    size = rows * side // shorter, columns * side // shorter
    if max(size) > _LONGEST_JPEG_SIDE:
        raise BadImage("it is too long and thin to be resized")
    return size


def _scale_hint(rows: int, columns: int, side: int) -> dict[str, int]:
    """libjpeg shrinks by 2, 4 or 8 as it decodes, well and fast. Its other factors are neither."""
    factor = max((factor for factor in (2, 4, 8) if min(rows, columns) >= factor * side), default=1)
    return {"min_height": math.ceil(rows / factor), "min_width": math.ceil(columns / factor)}


def _plain_jpeg_header(content: bytes) -> _JpegHeader | None:
    """None unless the content is a JPEG that every reader shows the same way."""
    if not content.startswith(JPEG):
        return None
    try:
        rows, columns, colours, _ = simplejpeg.decode_jpeg_header(content)
    except (ValueError, KeyError):
        return None
    check_size(rows * columns, "it")
    if colours in ("YCbCr", "Gray") and _is_upright(content):
        return _JpegHeader(rows, columns, is_grey=colours == "Gray")
    return None


def _is_upright(jpeg: bytes) -> bool:
    """Look for an EXIF orientation in the segments before the pixels. Each has a marker, a length and a payload."""
    start = 2
    while True:
        marker = jpeg[start : start + 2]
        if marker == _JPEG_PIXELS_MARKER:
            return True
        if len(marker) < 2 or marker[0] != 0xFF:
            return False
        end = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if marker == _JPEG_EXIF_MARKER and jpeg.startswith(b"Exif", start + 4):
            exif = Image.Exif()
            try:
                exif.load(jpeg[start + 4 : end])
                return not _is_turned(exif)
            except Exception:  # Pillow raises many kinds. Its slower path decides.
                return False
        start = end


def _is_turned(exif: Image.Exif) -> bool:
    return exif.get(ExifTags.Base.Orientation) in _TURNED_ORIENTATIONS


def _fast_decode(content: bytes, grey: bool, **scale: int) -> Pixels | None:
    """Decode a JPEG with libjpeg. None if that complains of something that may be harmless."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(content, "GRAY" if grey else "RGB", **scale))
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise BadImage("it is cut short") from error
        if "Corrupt JPEG data: bad" in str(error):
            raise BadImage("its data is damaged") from error
        return None


def _as_seen(source: bytes | Pixels) -> _Seen:
    if not isinstance(source, bytes):
        has_transparency = source.shape[2] == 4
        return _Seen(_flattened(Image.fromarray(source)) if has_transparency else source)
    if not source:
        raise BadImage("it is empty")
    try:
        image: Any = Image.open(io.BytesIO(source), formats=_FORMATS)
        check_size(image.width * image.height, "it")
        image.load()
        if _is_turned(image.getexif()):
            return _Seen(_flattened(ImageOps.exif_transpose(image)), image.format)
        # OpenCV, and so MXNet, refuses a PNG that lacks its last chunk.
        is_whole_png = image.format == "PNG" and source.endswith(_PNG_END)
        has_plain_colours = image.mode in ("L", "RGB") and not image.has_transparency_data
        return _Seen(_flattened(image), image.format, is_plain_png=is_whole_png and has_plain_colours)
    except UnidentifiedImageError as error:
        if source[4:11] in (b"ftyphei", b"ftypmif"):
            raise BadImage("it is HEIC, which must first be converted to JPEG") from error
        if source.lstrip().startswith(b"<"):
            raise BadImage("it is a web page, not an image") from error
        raise BadImage("it is no image of a known format") from error
    except StudyError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise BadImage("it is cut short" if "truncated" in str(error).lower() else "its data is damaged") from error


def _flattened(image: Image.Image) -> Pixels:
    """The pixels as eight bits of grey or RGB, with white behind what is transparent."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these wide integers and floats at 255.
        image = _with_eight_bits(image)
    is_grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L" if is_grey else "RGB")).reshape(image.height, image.width, -1)


def _with_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image, dtype=np.float32)
    if "16" in image.mode or values.max() > 255:
        white = 65535
    elif values.max() <= 1:
        white = 1
    else:
        white = 255
    return Image.fromarray(np.rint(np.clip(np.nan_to_num(values) * (255 / white), 0, 255)).astype(np.uint8))


def _encoded(pixels: Pixels, quality: int | None) -> Prepared:
    """A JPEG; or a PNG if there is no quality, or if the image is small, where JPEG loses much and saves little."""
    rows, columns, channels = pixels.shape
    if quality is None or max(rows, columns) <= SMALL_SIDE:
        file = io.BytesIO()
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(file, "PNG", compress_level=1)
        return Prepared(file.getvalue(), rows, columns)
    import cv2  # simplejpeg cannot be asked for the accurate transform, which is no slower.

    in_opencv_order = pixels if channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    is_written, content = cv2.imencode(".jpg", in_opencv_order, [cv2.IMWRITE_JPEG_QUALITY, quality])
    if not is_written:
        raise BadImage("it cannot be written as a JPEG")
    return Prepared(content.tobytes(), rows, columns)
