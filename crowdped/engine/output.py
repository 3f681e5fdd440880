"""A run's hold on its output folder: the lock and the log."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from ..errors import CrowdpedError

_held: set[Path] = set()


@contextmanager
def training_in(folder: Path) -> Iterator[None]:
    """Lock the folder and log to it. Doing so again inside changes nothing."""
    if folder in _held:
        yield
        return
    _held.add(folder)
    try:
        with _locked(folder), logging_to(folder):
            yield
    finally:
        _held.remove(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if not comm.is_main_process():
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise CrowdpedError(f"Another run is writing to {folder}.") from None
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """To the terminal and ``log.txt``, from the first rank."""
    loggers = [logging.getLogger(name) for name in ("detectron2", "crowdped")]
    for each in loggers:
        if not each.handlers:  # Detectron2's default_setup may have been here
            setup_logger(distributed_rank=comm.get_rank(), name=each.name)
    logging.getLogger("detectron2.data.common").setLevel(logging.WARNING)
    if not comm.is_main_process():
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with closing(logging.FileHandler(folder / "log.txt", encoding="utf-8")) as handler:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
        for each in loggers:
            each.setLevel(min(each.getEffectiveLevel(), logging.INFO))
            each.addHandler(handler)
        try:
            yield
        except CrowdpedError as error:
            handler.emit(logging.makeLogRecord({"msg": f"Error: {error}"}))  # the terminal gets it from the caller
            raise
        finally:
            for each in loggers:
                each.removeHandler(handler)
