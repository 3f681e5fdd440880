"""The user's own modules, which add keys, models and a trainer without a fork."""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .errors import CrowdpedError

imported_extensions: list[ModuleType] = []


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
    if module not in imported_extensions:
        imported_extensions.append(module)
    return module
