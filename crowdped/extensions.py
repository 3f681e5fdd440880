"""The user's own modules, which add keys, models and a trainer without a fork."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .errors import CrowdpedError

_imported: list[ModuleType] = []


def import_extension(name: str | os.PathLike[str]) -> ModuleType:
    """What ``--import`` does, given a module's name or a ``.py`` file.

    Configs and model files that are opened afterwards get the keys of its ``add_config(cfg)``, and may use its classes.
    """
    name, path = os.fspath(name), Path(name).expanduser()
    is_file = path.suffix == ".py" or len(path.parts) > 1
    folder, module_name = (path.parent, path.name.removesuffix(".py")) if is_file else (Path(), name)
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):  # a fault inside the module needs its traceback
            raise
        raise CrowdpedError(f"Cannot import {name}: there is no such file or module.") from None
    if is_file and not Path(module.__file__ or "/").resolve().is_relative_to(folder.resolve()):
        raise CrowdpedError(f"Cannot import {name}: Python already has a module {module_name}. Rename the file.")
    if module not in _imported:
        _imported.append(module)
    return module


def imported_extensions() -> list[ModuleType]:
    return list(_imported)


@contextmanager
def extended_by(names: Iterable[str]) -> Iterator[None]:
    """Have these extensions for the length of one command."""
    before = len(_imported)
    try:
        for name in names:
            import_extension(name)
        yield
    finally:
        del _imported[before:]
