"""Turn the command line's files, folders, globs and camera numbers into sources with distinct names."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import CrowdpedError
from .images import IMAGE_SUFFIXES

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".mts", ".ts")


@dataclass
class Source:
    origin: Path | int  # a file, or a camera's number
    file_name: str  # the path below the folder that all inputs share
    id: str  # the same without its suffix, unless another source needs that too

    @property
    def is_video(self) -> bool:
        return isinstance(self.origin, int) or self.origin.suffix.lower() in VIDEO_SUFFIXES


def _natural_order(path: Path) -> list[int | str]:
    """frame2 before frame10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _media_in(paths: Sequence[Path], skipped: Path | None) -> list[Path]:
    found = []
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            # Such as macOS's "._photo.jpg", which is not an image.
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            is_output = skipped is not None and skipped in file.resolve().parents
            if file.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES and not (hidden or is_output or file.is_dir()):
                found.append(file)
    return sorted(found, key=_natural_order)


def find_sources(inputs: Sequence[str], skipped: Path | None = None) -> list[Source]:
    """Folders are searched with their subfolders, except ``skipped``, where earlier output lies."""
    files: dict[Path, None] = {}
    cameras = {}
    for word in inputs:
        path = Path(word).expanduser()
        if word.isdecimal() and not path.exists():
            cameras[int(word)] = Source(int(word), f"camera{word}", f"camera{word}")
            continue
        matches = [path] if path.exists() else [Path(each) for each in glob.glob(str(path), recursive=True)]
        found = [path] if path.is_file() else _media_in(matches, skipped and skipped.resolve())
        if not found:
            raise CrowdpedError(f"There are no images or videos in {word}." if matches else f"{word} does not exist.")
        files |= dict.fromkeys(Path(os.path.abspath(each)) for each in found)

    shared = os.path.commonpath([file.parent for file in files]) if files else ""
    names = [file.relative_to(shared) for file in files]
    uses = Counter(str(spelling).casefold() for name in names for spelling in {name, name.with_suffix("")})
    sources = [
        Source(
            file,
            name.as_posix(),
            (name if uses[str(name.with_suffix("")).casefold()] > 1 else name.with_suffix("")).as_posix(),
        )
        for file, name in zip(files, names, strict=True)
    ]
    return sources + list(cameras.values())
