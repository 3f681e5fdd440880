"""An output folder that always describes one run, and that gives up finished work only for other finished work."""

import csv
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import CrowdpedError, some_of
from ..files import read_json, write_text
from ..media.streams import is_url
from .writers import COCO, COUNTS, COUNTS_HEADER, MOT, ODGT, counts_name

DRAWN, RECORD = "drawn", "run.json"
_OWN_FOLDERS = re.compile(rf"{DRAWN}|(unfinished|earlier)-\d+")


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _frames_done(folder: Path) -> Counter[str]:
    """By input. Empty if there is no ``counts.csv`` as `predict` writes it."""
    with (
        suppress(OSError, csv.Error),
        open(folder / COUNTS, encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        rows = csv.reader(file)
        if next(rows, [])[:3] == COUNTS_HEADER[:3]:
            return Counter(row[0] for row in rows if row)
    return Counter()


def _is_own_place(name: str) -> bool:
    """A record may have been edited, and must not lead to anything else."""
    parts = PurePosixPath(name).parts
    return bool(parts) and parts[0] in (DRAWN, MOT, COUNTS, ODGT, COCO) and ".." not in parts


@dataclass
class _EarlierRun:
    files: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    why_kept: str = ""  # the reason to move its files aside, where they may not be removed


class OutputFolder:
    """
    A run writes into a subfolder ``unfinished-N``, and its files move up when it ends. ``run.json`` lists them with
    their sizes, so that the next run removes exactly those and nothing of the user's. In any doubt, it removes nothing.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._real = path, Path(os.path.realpath(path))
        self.kept: Path | None = None  # where the earlier run's files were moved to, and why
        self.why_kept = ""

    def holds(self, real_path: Path) -> bool:
        """Whether this is, or lies in, a folder of pictures that a run wrote here."""
        inside = real_path.is_relative_to(self._real) and real_path.relative_to(self._real).parts
        return bool(inside and _OWN_FOLDERS.fullmatch(inside[0]))

    def _earlier_run(self) -> _EarlierRun:
        with suppress(CrowdpedError, KeyError, TypeError):
            record = read_json(self.path / RECORD)
            if record["command"] == "predict":
                files = [*filter(_is_own_place, record["files"]), RECORD]
                return _EarlierRun(files, list(record.get("failed", ())), self._why_keep(record))
        return _EarlierRun()

    def _why_keep(self, record: dict[str, Any]) -> str:
        # A record with no sizes is from a release that took some live streams for files.
        if record.get("live") or ("file_sizes" not in record and any(map(is_url, record.get("inputs", ())))):
            return "a camera or a stream cannot be recorded again"
        for name, size in zip(record["files"], record.get("file_sizes", ()), strict=False):
            if os.path.exists(self.path / name) and os.path.getsize(self.path / name) != size:
                return f"{name} has changed since it was written"
        return ""

    def _in_the_way(self, names: Iterable[str], earlier: _EarlierRun) -> list[str]:
        return sorted(name for name in set(names) - set(earlier.files) if os.path.lexists(self.path / name))

    def _new_subfolder(self, kind: str) -> Path:
        folder = next(path for number in count(1) if not (path := self.path / f"{kind}-{number}").exists())
        folder.mkdir()
        return folder

    def begin(self, inputs: Iterable[Path], names: Iterable[str]) -> Path:
        """The folder to write into. ``names`` are the files that the run is sure to write."""
        earlier = self._earlier_run()
        replaced = {self._real / name for name in earlier.files}
        for path in inputs:
            real = Path(os.path.realpath(path))
            if real in replaced or real.is_relative_to(self._real / DRAWN):
                raise CrowdpedError(f"{path} is an input, but lies where the output goes. Choose another --output.")
        if foreign := self._in_the_way([*names, RECORD], earlier):
            raise CrowdpedError(
                f"{self.path} has {some_of(foreign)}, which no {RECORD} there lists. Choose another --output."
            )
        return self._new_subfolder("unfinished")

    def finish(self, work: Path, record: dict[str, Any]) -> Path | None:
        """Gives the folder that has the results now, or None if there are none."""
        done, earlier = _frames_done(work), self._earlier_run()
        if not done:
            shutil.rmtree(work)
            return None
        names = _files_in(work)
        listing = {"files": names, "file_sizes": [(work / name).stat().st_size for name in names]}
        write_text(work / RECORD, json.dumps({"command": "predict", **record, **listing}, indent=1) + "\n")
        is_whole = record["finished"] and not record["failed"]
        for name in record["failed"].keys() - earlier.failed:  # perhaps only its picture is missing
            del done[counts_name(name)]
        would_lose = not is_whole and bool(_frames_done(self.path) - done)
        if would_lose or self._in_the_way(names, earlier):
            return work
        # The old files go before the first new one comes, so that not even a crash mixes them.
        if earlier.why_kept:
            self.kept, self.why_kept = self._new_subfolder("earlier"), earlier.why_kept
        self._move(earlier.files, self.path, self.kept)
        self._move([RECORD, *names], work, self.path)
        with suppress(OSError):
            work.rmdir()
        return self.path

    @staticmethod
    def _move(names: list[str], source: Path, target: Path | None) -> None:
        """Or, with no ``target``, remove. Subfolders that this leaves empty go too."""
        for name in names:
            if target is None:
                (source / name).unlink(missing_ok=True)
            elif os.path.lexists(source / name):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source / name, target / name)
        for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (source / folder).rmdir()
