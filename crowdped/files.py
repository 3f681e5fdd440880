"""Reading files as users save them, and writing files so that none is ever left half done."""

import gzip
import io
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
    """Open a plain or ``.gz`` file to read. Text is Unicode, with or without a byte-order mark."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4))) if "t" in mode else file
    except UnicodeError:
        raise CrowdpedError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise CrowdpedError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def check_length(path: Path, limit: int, kind: str) -> None:
    """Refuse a file that holds over ``limit`` bytes, without keeping any: a small ``.gz`` can hold any amount."""
    with opened(path, "rb") as file:
        file.seek(limit)
        if file.read(1):
            raise CrowdpedError(f"{path} holds over {limit:,} bytes, the limit for {kind}.")


def read_text(path: Path) -> str:
    """A small file of settings."""
    check_length(path, limits.MAX_LINE_CHARACTERS, "such a file")
    with opened(path) as file:
        return file.read()


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(line) > limits.MAX_LINE_CHARACTERS:
                raise CrowdpedError(
                    f"{path}, line {number}: over the limit of {limits.MAX_LINE_CHARACTERS:,} characters."
                )
            if line := line.strip("\ufeff\xa0 \t\r\n"):  # joined files have a byte-order mark on a later line
                yield number, line


@contextmanager
def parsing_json(path: Path, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        where = f"{path}, line {first_line + error.lineno - 1}"
        raise CrowdpedError(f"{where}: cut off, or not JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise CrowdpedError(
            f"{path}, line {first_line}: the JSON is nested too deeply, or has an endless number."
        ) from None


def read_json(path: Path) -> Any:
    check_length(path, limits.MAX_JSON_BYTES, "JSON")
    with opened(path) as file:
        text = file.read()
    with parsing_json(path):
        return json.loads(text)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in read_lines(path):
        with parsing_json(path, number):
            content = json.loads(line)
        yield number, content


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


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def refuse_to_overwrite(output: Path, *inputs: Path) -> None:
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise CrowdpedError(f"{output} is one of the inputs. Choose another output.")


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
