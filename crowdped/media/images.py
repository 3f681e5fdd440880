"""Any picture as upright 8-bit RGB."""

import os
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from .. import limits
from ..arrays import Pixels, Size
from ..errors import CrowdpedError, require
from ..files import write_bytes

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".jfif", ".avif"),
    *(".jpe", ".jp2", ".mpo", ".pnm", ".heic", ".heif", ".hif"),
)
_TURNS = {  # by EXIF orientation; those from 5 on swap width and height
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OUTLIERS = 0.1  # the percentage at each end of a 16-bit range that may be dead or hot pixels

Picture = str | PathLike[str] | Image.Image | np.ndarray


def check_size(size: Size, name: object) -> None:
    if not 0 < size[0] * size[1] <= limits.MAX_IMAGE_PIXELS:
        raise CrowdpedError(f"{name} is {size[0]}×{size[1]}. Images may have 1 to {limits.MAX_IMAGE_PIXELS:,} pixels.")


def quarter_turns(rotate: int) -> int:
    if rotate not in (0, 90, 180, 270):
        raise CrowdpedError(f"Cannot rotate by {rotate!r}. Give 0, 90, 180 or 270 degrees clockwise.")
    return int(rotate) // 90


def rotated(pixels: Pixels, rotate: int) -> Pixels:
    """By that many degrees clockwise."""
    if not quarter_turns(rotate):
        return pixels
    import cv2

    turn = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}[rotate]
    return np.asarray(cv2.rotate(pixels, turn), np.uint8)


def _decode_with_opencv(path: str | PathLike[str]) -> Image.Image:
    """For what Pillow cannot hold: colour with over 8 bits, and in some builds AVIF."""
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged, or this build of OpenCV lacks its format")
    colour = to_8_bits(pixels if pixels.ndim == 2 else pixels[..., 2::-1])
    if pixels.shape[2:] == (4,):
        colour = np.dstack([colour, (pixels[..., 3] * (255 / max(pixels[..., 3].max(), 1))).round().astype(np.uint8)])
    return Image.fromarray(colour)


def _open(path: str | PathLike[str]) -> Image.Image:
    with open(path, "rb") as file:
        header = file.read(4096)
    if header[4:8] != b"ftyp":  # by content, as phones and chat apps give these any suffix
        return Image.open(path)
    if b"avif" not in header[8:32]:
        require("pillow_heif")
        from pillow_heif import HeifImageFile

        return HeifImageFile(path)  # registering it with Pillow would change the whole process
    if ".avif" not in Image.registered_extensions():
        image = _decode_with_opencv(path)
        # OpenCV leaves out the container's own rotation and mirroring.
        turn, mirror = (header.partition(b"\0\0\0\x09" + box)[2][:1] for box in (b"irot", b"imir"))
        image = image.rotate(90 * (turn[0] & 3), expand=True) if turn else image
        return image.transpose(_TURNS[2 if mirror[0] & 1 else 4]) if mirror else image
    return Image.open(path)


@contextmanager
def _naming_faults(path: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise CrowdpedError(f"{path} is too large. Images may have up to {limits.MAX_IMAGE_PIXELS:,} pixels.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise CrowdpedError(f"Cannot read the image {path}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def opened_image(path: str | PathLike[str]) -> Iterator[Image.Image]:
    with _naming_faults(path), _open(path) as image:
        check_size(image.size, path)
        yield image


def orientation_of(image: Image.Image) -> int:
    """As a viewer takes it: a tag that is damaged or of the wrong type turns nothing."""
    # Pillow turns a TIFF itself, and would decode a whole PNG to look for EXIF data at its end.
    if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
        return 1
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (ValueError, TypeError, SyntaxError, struct.error):
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    """Pillow's ``exif_transpose`` also writes the tags again, and fails on a mistyped one."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _upright_size(image: Image.Image) -> Size:
    return image.size[::-1] if orientation_of(image) >= 5 else image.size


def _check_annotated_size(image: Image.Image, path: object, annotated: Size | None) -> Size:
    shown = _upright_size(image)
    if annotated not in (None, shown, image.size):
        assert annotated is not None
        raise CrowdpedError(
            f"{path} is {shown[0]}×{shown[1]}, but its annotation says {annotated[0]}×{annotated[1]}. "
            "Was it resized after it was labelled?"
        )
    return annotated or shown


def read_size(path: str | PathLike[str], annotated: Size | None = None) -> Size:
    """The size as a viewer shows it, from the header. The ``annotated`` one must be that, or the stored one."""
    with opened_image(path) as image:
        _check_annotated_size(image, path, annotated)
        return _upright_size(image)


def read_image(path: str | PathLike[str], annotated: Size | None = None, rotate: int = 0) -> Pixels:
    """
    (H, W, 3), turned as EXIF says, unless the ``annotated`` size shows that it was labelled unturned, and then by
    ``rotate`` degrees clockwise.
    """
    with opened_image(path) as image:
        is_upright = _check_annotated_size(image, path, annotated) == _upright_size(image)
        orientation = orientation_of(image) if is_upright else 1
        if (
            image.format in ("PNG", "TIFF")
            and image.mode in ("RGB", "RGBA")
            and ";16" in str(getattr(image, "tile", ""))
        ):
            image = _decode_with_opencv(path)
        return rotated(to_rgb(_turned(image, orientation)), rotate)


def check_images(paths: Iterable[str]) -> None:
    """Decode every image, on all cores, and name those that fail. A JPEG is read whole but at an eighth of its size."""

    def problem(path: str) -> str | None:
        try:
            with opened_image(path) as image:
                image.draft(None, (1, 1))
                image.load()
                to_rgb(image.crop((0, 0, 1, 1)))
        except CrowdpedError as error:
            return f"\n  {error}"
        return None

    with ThreadPoolExecutor(min(32, os.cpu_count() or 1)) as pool:
        problems = [each for each in pool.map(problem, dict.fromkeys(paths)) if each]
    if problems:
        raise CrowdpedError(f"{len(problems):,} of the images cannot be decoded:{''.join(problems)}")


def to_8_bits(pixels: NDArray[Any]) -> Pixels:
    """Deeper pixels that use under half of 16 bits, as a thermal or 12-bit camera's do, are stretched to fill 8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        raise ValueError("floating-point pixels have no fixed range; save the image with 8 or 16 bits")
    step = max(1, min(pixels.shape[:2]) // 512)
    sample = pixels[::step, ::step].astype(np.int64)
    low, high = np.percentile(sample, [_OUTLIERS, 100 - _OUTLIERS])
    was_8_bits = not (sample % 257).any() or not (sample % 256).any()
    if low == high or (0 <= low < high < 2**16 and (was_8_bits or high - low >= 2**15)):
        return (pixels.astype(np.int32).clip(0, 2**16 - 1) >> 8).astype(np.uint8)
    stretched = (pixels.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
    return stretched.clip(0, 255).round().astype(np.uint8)


def to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips where it should scale
        image = Image.fromarray(to_8_bits(np.asarray(image)))
    if image.mode in ("RGBA", "LA", "PA", "P") or "transparency" in image.info:  # as a viewer shows it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def as_pixels(picture: Picture) -> Pixels:
    """A path, a PIL image or an RGB array, as upright 8-bit RGB."""
    if isinstance(picture, str | PathLike):
        return read_image(picture)
    if isinstance(picture, Image.Image):
        check_size(picture.size, "The image")
        if isinstance(picture, ImageFile.ImageFile) and picture.tile and picture.fp is None:
            raise CrowdpedError("The image's file was closed before it was read. Give its path, or keep it open.")
        with _naming_faults(getattr(picture, "filename", "") or "that was given"):
            return to_rgb(_turned(picture, orientation_of(picture)))
    if not isinstance(picture, np.ndarray):
        raise CrowdpedError(
            f"Give a path, a PIL image, an RGB array or a list of them, not a {type(picture).__name__}."
        )
    if (
        picture.dtype not in (np.uint8, np.uint16)
        or picture.ndim < 2
        or picture.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise CrowdpedError(
            f"An image array is (height, width, 3) uint8 in RGB order, not {picture.shape} {picture.dtype}. "
            "Grey, RGBA and uint16 will also do."
        )
    check_size((picture.shape[1], picture.shape[0]), "The image")
    pixels = to_8_bits(picture)
    if pixels.shape[2:] == (3,):
        return pixels
    return to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def encode_image(pixels: Pixels, suffix: str = ".jpg", quality: int = 92) -> bytes:
    """RGB as the content of a file. Through OpenCV, which takes a fraction of Pillow's time for a large PNG."""
    import cv2

    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix.lower() in (".jpg", ".jpeg") else []
    encoded, content = cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)
    if not encoded:
        raise CrowdpedError(f"A {suffix} file has no room for {pixels.shape[1]}×{pixels.shape[0]} pixels.")
    return content.tobytes()


def write_image(path: Path, pixels: Pixels, quality: int = 92) -> None:
    write_bytes(path, encode_image(pixels, path.suffix, quality))
