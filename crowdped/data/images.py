"""Any picture as upright 8-bit RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .. import limits
from ..errors import CrowdpedError
from ..files import replacing
from .records import Pixels, Size

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".jfif", ".avif")
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # check_size has the limit


def check_size(size: Size, name: object) -> None:
    if not 0 < size[0] * size[1] <= limits.MAX_IMAGE_PIXELS:
        raise CrowdpedError(f"{name} is {size[0]}×{size[1]}. Images may have 1 to {limits.MAX_IMAGE_PIXELS:,} pixels.")


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            check_size(image.size, path)
            yield image
    except Image.DecompressionBombError:
        raise CrowdpedError(f"{path} is too large. Images may have up to {limits.MAX_IMAGE_PIXELS:,} pixels.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise CrowdpedError(f"Cannot read the image {path}: {getattr(error, 'strerror', None) or error}.") from None


def _upright_size(image: Image.Image) -> Size:
    # Pillow would decode a whole PNG to look for EXIF data at its end.
    has_exif = image.format != "PNG" or "exif" in image.info
    turned = has_exif and image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return image.size[::-1] if turned else image.size


def _check_annotated_size(image: Image.Image, path: object, annotated: Size | None) -> Size:
    upright = _upright_size(image)
    if annotated not in (None, upright, image.size):
        assert annotated is not None
        raise CrowdpedError(
            f"{path} is {upright[0]}×{upright[1]}, but its annotation says {annotated[0]}×{annotated[1]}. "
            "Was it resized after it was labelled?"
        )
    return annotated or upright


def read_size(path: str | PathLike[str], annotated: Size | None = None) -> Size:
    """The size that :func:`read_image` gives, from the header alone."""
    with _opened(path) as image:
        return _check_annotated_size(image, path, annotated)


def read_image(path: str | PathLike[str], annotated: Size | None = None) -> Pixels:
    """(H, W, 3), turned as EXIF says, unless the ``annotated`` size shows that it was labelled unturned."""
    with _opened(path) as image:
        if _check_annotated_size(image, path, annotated) == _upright_size(image):
            ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)


def to_rgb(image: Image.Image) -> Pixels:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save the image with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits where it should scale them
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # as a viewer shows it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def resize_shortest_edge(pixels: Pixels, min_size: int, max_size: int) -> Pixels:
    """What Detectron2's ``ResizeShortestEdge`` does, without Detectron2. A ``min_size`` of 0 keeps the size."""
    height, width = pixels.shape[:2]
    scale = min(min_size / min(height, width), max_size / max(height, width)) if min_size else 1
    size = (max(1, int(width * scale + 0.5)), max(1, int(height * scale + 0.5)))
    if size == (width, height):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))


def write_image(path: Path, pixels: Pixels) -> None:
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=92)
