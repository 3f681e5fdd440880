"""Reading files as users save them, and writing files so that none is ever left half done."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from . import limits
from .errors import CrowdpedError


@contextmanager
def opened(path: Path, mode: str = "rt") -> Iterator[IO[Any]]:
    """Open a plain or ``.gz`` file to read. Text is UTF-8, with or without a byte-order mark."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, encoding="utf-8-sig" if "t" in mode else None) as file:
            yield file
    except UnicodeDecodeError:
        raise CrowdpedError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise CrowdpedError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _parse(text: str | bytearray, path: Path, line: int | None = None) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"{path}, line {line or error.lineno}"
        raise CrowdpedError(f"{where}: cut off, or not JSON ({error.msg}: column {error.colno}).") from None
    except RecursionError:
        raise CrowdpedError(f"{path}, line {line or 1}: the JSON is nested too deeply.") from None


def read_json(path: Path) -> Any:
    content = bytearray()
    with opened(path, "rb") as file:
        # In blocks, since a small .gz file can hold any amount.
        while block := file.read(2**24):
            content += block
            if max(len(content), path.stat().st_size) > limits.MAX_JSON_BYTES:
                raise CrowdpedError(
                    f"{path} holds over {limits.MAX_JSON_BYTES:,} bytes, the limit for JSON. Use .odgt."
                )
        return _parse(content, path)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line that is not blank, parsed, with its number."""
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(line) > limits.MAX_LINE_CHARACTERS:
                raise CrowdpedError(
                    f"{path}, line {number}: over the limit of {limits.MAX_LINE_CHARACTERS:,} characters."
                )
            if line := line.strip("\ufeff \t\r\n"):  # joined files have a byte-order mark on a later line
                yield number, _parse(line, path, number)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside ``path``, which takes its place only once it is whole and on disk."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with open(scratch, "rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise CrowdpedError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def refuse_to_overwrite(output: Path, *inputs: Path) -> None:
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise CrowdpedError(f"{output} is one of the inputs. Choose another output.")
