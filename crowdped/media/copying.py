"""Copy a photo without what it says about where, when and by whom it was taken."""

import re
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image

from ..files import write_bytes
from .images import opened_image, orientation_of, read_image, write_image

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # the others are part of the compressed pixels
_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _EXIF, _PROFILE, _ADOBE, _SCAN = 0xE0, 0xE1, 0xE2, 0xEE, 0xDA


def copy_photo(source: Path, target: Path, rotate: int = 0) -> None:
    """As a JPEG. One that is a JPEG already and is not rotated keeps its very pixels, and its orientation tag."""
    with opened_image(source) as image:
        is_copied = image.format in ("JPEG", "MPO") and not rotate
        content = _without_metadata(source.read_bytes(), orientation_of(image)) if is_copied else None
    if content is None:
        write_image(target, read_image(source, rotate=rotate), quality=95)
    else:
        write_bytes(target, content)


def _without_metadata(jpeg: bytes, orientation: int) -> bytes:
    first, rest = [], []
    for kind, body, pixels in _segments(jpeg):
        if kind == _JFIF and body.startswith(b"JFIF\0"):  # it tells how colour is stored, and may end in a thumbnail
            first = [_segment(kind, body[:12] + b"\0\0")]
        elif kind < _JFIF or (kind, body[:5]) in ((_PROFILE, b"ICC_P"), (_ADOBE, b"Adobe")):
            rest += [_segment(kind, body), pixels]
    if orientation != 1:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        first.append(_segment(_EXIF, exif.tobytes()))
    return b"".join([_START, *first, *rest, _END])


def _segment(kind: int, body: bytes) -> bytes:
    return bytes([0xFF, kind]) + (len(body) + 2).to_bytes(2, "big") + body


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's kind, its body and the pixels after it, up to the picture's end: phones append previews and clips."""
    marker = _MARKER.search(jpeg)
    while marker and marker[0] != _END:
        kind, start = marker[0][1], marker.end()
        end = start + int.from_bytes(jpeg[start : start + 2], "big")
        marker = _MARKER.search(jpeg, end)
        yield kind, jpeg[start + 2 : end], jpeg[end : marker.start() if marker else None] if kind == _SCAN else b""
