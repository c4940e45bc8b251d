"""Decodes any image to what a viewer shows, and encodes it in a form that MXNet reads."""

import io
import warnings
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.augment import SMALL_SIDE
from scalestudy.tasks.images.formats import JPEG, check_size

Pixels = NDArray[np.uint8]  # Row, column, channel: grey or RGB.
Image.MAX_IMAGE_PIXELS = None  # `check_size` has the limit.
warnings.filterwarnings("ignore", module="PIL")  # Of odd metadata, which changes no pixel.
# Not EPS and the like, for which Pillow would start another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")


class BadImage(StudyError):
    pass


class Prepared(NamedTuple):
    content: bytes
    rows: int
    columns: int


def prepare(image: bytes | Pixels, resize: int | None, quality: int) -> Prepared:
    """Checked, upright, and with its shorter side at `resize`. A file that needs no change keeps its bytes."""
    if isinstance(image, bytes) and (header := _plain_jpeg(image)):
        rows, columns, grey = header
        if resize in (None, min(rows, columns)):
            # At an eighth of the size every byte is still read, at a fraction of the cost.
            if _fast_decode(image, grey=True, min_height=1, min_width=1) is not None:
                return Prepared(image, rows, columns)
        elif resize and (pixels := _fast_decode(image, grey, **_scale_hint(rows, columns, resize))) is not None:
            return _encoded(resized(pixels, *_fitted(rows, columns, resize)), quality)
    pixels, kind, unchanged = _as_seen(image)
    rows, columns = pixels.shape[:2]
    if resize not in (None, min(rows, columns)):
        assert resize is not None
        return _encoded(resized(pixels, *_fitted(rows, columns, resize)), quality)
    if kind == "PNG" and unchanged and isinstance(image, bytes):
        return Prepared(image, rows, columns)
    return _encoded(pixels, quality if kind in ("JPEG", "MPO", "WEBP", "AVIF") else None)


def decode(content: bytes, channels: int, is_prepared: bool) -> Pixels:
    is_plain = content.startswith(JPEG) if is_prepared else _plain_jpeg(content)
    pixels = _fast_decode(content, grey=channels == 1) if is_plain else None
    if pixels is None:
        pixels = _as_seen(content)[0]
    return pixels if pixels.shape[2] == channels else np.repeat(pixels, channels, axis=2)


def resized(pixels: Pixels, rows: int, columns: int) -> Pixels:
    import cv2  # A tenth of a second, which passing through does without.

    cv2.setNumThreads(0)  # The caller has a thread for each core.
    # From a reduction of 2, bilinear sampling would pass over pixels.
    how = cv2.INTER_AREA if pixels.shape[0] >= 2 * rows else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (columns, rows), interpolation=how), np.uint8).reshape(rows, columns, -1)


def _fitted(rows: int, columns: int, side: int) -> tuple[int, int]:
    shorter = min(rows, columns)
    size = rows * side // shorter, columns * side // shorter
    if max(size) > 65_000:
        raise BadImage("it is too long and thin to be resized")
    return size


def _scale_hint(rows: int, columns: int, side: int) -> dict[str, int]:
    """libjpeg shrinks by 2, 4 or 8 as it decodes, well and fast. Its other factors are neither."""
    factor = max(factor for factor in (1, 2, 4, 8) if factor == 1 or min(rows, columns) >= factor * side)
    return {"min_height": -(-rows // factor), "min_width": -(-columns // factor)}


def _plain_jpeg(content: bytes) -> tuple[int, int, bool] | None:
    """Its rows, its columns and whether it is grey, if it is a JPEG that every reader shows the same way."""
    if not content.startswith(JPEG):
        return None
    try:
        rows, columns, colours, _ = simplejpeg.decode_jpeg_header(content)
    except (ValueError, KeyError):
        return None
    check_size(rows * columns, "it")
    return (rows, columns, colours == "Gray") if colours in ("YCbCr", "Gray") and _is_upright(content) else None


def _is_upright(jpeg: bytes) -> bool:
    at = 2
    while jpeg[at : at + 1] == b"\xff" and jpeg[at + 1 : at + 2] not in (b"\xda", b""):  # Up to the pixels' start.
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg[at + 1] == 0xE1 and jpeg[at + 4 : at + 8] == b"Exif":
            try:
                (exif := Image.Exif()).load(jpeg[at + 4 : end])
                return exif.get(ExifTags.Base.Orientation) not in range(2, 9)
            except Exception:  # Pillow raises many kinds. Its slower path decides.
                return False
        at = end
    return jpeg[at : at + 2] == b"\xff\xda"


def _fast_decode(content: bytes, grey: bool, **scale: int) -> Pixels | None:
    """None if libjpeg complains of something that may be harmless."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(content, "GRAY" if grey else "RGB", **scale))
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise BadImage("it is cut short") from error
        if "Corrupt JPEG data: bad" in str(error):
            raise BadImage("its data is damaged") from error
        return None


def _as_seen(source: bytes | Pixels) -> tuple[Pixels, str | None, bool]:
    """The pixels, the file's format, and whether a plain decoder would give the same."""
    if not isinstance(source, bytes):
        return source if source.shape[2] != 4 else _flattened(Image.fromarray(source)), None, False
    if not source:
        raise BadImage("it is empty")
    try:
        image: Any = Image.open(io.BytesIO(source), formats=_FORMATS)
        check_size(image.width * image.height, "it")
        image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
        plain = image.mode in ("L", "RGB") and not image.has_transparency_data and not turned
        # OpenCV, and so MXNet, refuses a PNG that lacks its last chunk.
        whole = source.endswith(b"IEND\xaeB`\x82")
        return _flattened(ImageOps.exif_transpose(image) if turned else image), image.format, plain and whole
    except UnidentifiedImageError as error:
        if source[4:11] in (b"ftyphei", b"ftypmif"):
            raise BadImage("it is HEIC, which must first be converted to JPEG") from error
        page = source.lstrip()[:1] == b"<"
        raise BadImage("it is a web page, not an image" if page else "it is no image of a known format") from error
    except StudyError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise BadImage("it is cut short" if "truncated" in str(error).lower() else "its data is damaged") from error


def _flattened(image: Image.Image) -> Pixels:
    """Eight bits of grey or RGB, on white."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        values = np.asarray(image, dtype=np.float32)
        top = 65535 if "16" in image.mode or values.max() > 255 else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(np.nan_to_num(values) * (255 / top), 0, 255)).astype(np.uint8))
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L" if grey else "RGB")).reshape(image.height, image.width, -1)


def _encoded(pixels: Pixels, quality: int | None) -> Prepared:
    """Without loss if there is no quality, or if the image is small: there JPEG costs much and saves little."""
    rows, columns, channels = pixels.shape
    if quality is None or max(rows, columns) <= SMALL_SIDE:
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
        return Prepared(file.getvalue(), rows, columns)
    import cv2  # simplejpeg cannot be asked for the accurate transform, which is no slower.

    ordered = pixels if channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    is_written, content = cv2.imencode(".jpg", ordered, [cv2.IMWRITE_JPEG_QUALITY, quality])
    if not is_written:
        raise BadImage("it cannot be written as a JPEG")
    return Prepared(content.tobytes(), rows, columns)
