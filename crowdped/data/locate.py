"""Find the image files that an annotation file speaks of."""

import os
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from ..errors import CrowdpedError, some_of
from .images import IMAGE_SUFFIXES


def _fold(name: str) -> str:
    # Windows and macOS ignore case, and macOS stores an accent as a character of its own.
    return unicodedata.normalize("NFC", name).casefold()


class _Finder:
    """Lists each folder once, which is far quicker than asking for 15,000 files one by one."""

    def __init__(self) -> None:
        self._entries = cache(self._list)

    @staticmethod
    def _list(folder: str) -> dict[str, str]:
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        return {_fold(name): name for name in names} | {name: name for name in names}

    def entry(self, folder: str, parts: Sequence[str]) -> str | None:
        for part in parts:
            entries = self._entries(folder)
            name = part if part == ".." else entries.get(part) or entries.get(_fold(part))
            if name is None:
                return None
            folder = os.path.join(folder, name)
        return folder

    def image(self, folder: str, file_name: str) -> str | None:
        """The file, whatever its image suffix. A path from another machine is tried by its last part."""
        if os.path.isabs(file_name) and os.path.isfile(file_name):
            return file_name
        path = PureWindowsPath(file_name)
        parents = () if path.anchor else path.parts[:-1]
        has_suffix = path.suffix.lower() in IMAGE_SUFFIXES
        stem = path.stem if has_suffix else path.name
        for name in [path.name] * has_suffix + [stem + suffix for suffix in IMAGE_SUFFIXES]:
            if found := self.entry(folder, (*parents, name)):
                return found
        return None


def _usual_folders(annotations: Path, finder: _Finder) -> list[str]:
    """Where CrowdHuman, COCO, CityPersons and labelling tools put the images, most specific first."""
    split = annotations.name.split(".")[0]
    splits = dict.fromkeys([split, split.split("_")[-1], split.split("_")[0]])
    places = [(*parent, name) for parent in (("images",), ("leftImg8bit",), ()) for name in splits]
    bases = (annotations.absolute().parent, annotations.absolute().parent.parent)
    folders = [finder.entry(str(base), place) for base in bases for place in [*places, ("images",), ("data",), ()]]
    return [folder for folder in folders if folder and os.path.isdir(folder)]


def locate_images(file_names: Sequence[str], annotations: Path, folder: Path | None = None) -> list[str]:
    """The path of each image: in ``folder``, or else in the usual place beside ``annotations``."""
    finder = _Finder()
    sample = file_names[:: max(1, len(file_names) // 20)]
    candidates = [str(folder)] if folder else _usual_folders(annotations, finder)
    best = max(candidates, key=lambda each: sum(finder.image(each, name) is not None for name in sample))
    paths = [finder.image(best, name) for name in file_names]
    missing = [repr(name) for name, path in zip(file_names, paths, strict=True) if path is None]
    if len(missing) == len(paths):
        raise CrowdpedError(
            f"None of the images of {annotations}, such as {missing[0]}, is in {folder or 'a folder beside it'}. "
            "Name their folder with DATASETS.TRAIN_IMAGES and DATASETS.TEST_IMAGES, or with --images."
        )
    if missing:
        raise CrowdpedError(
            f"{len(missing):,} of the {len(paths):,} images of {annotations} are missing from {best}: "
            f"{some_of(missing)}."
        )
    return [path for path in paths if path is not None]
