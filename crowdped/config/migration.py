"""Names in stored LazyConfigs that have moved since they were written."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_MOVED_MODULES = {"crowdped.engine.solver": "crowdped.solver"}


def current_name(target: str) -> str:
    """Where a ``_target_`` is today."""
    module, _, name = target.rpartition(".")
    return f"{_MOVED_MODULES[module]}.{name}" if module in _MOVED_MODULES else target


@contextmanager
def moved_modules() -> Iterator[None]:
    """While a ``.py`` config is read, which may have been copied from an earlier release's."""
    added = [old for old in _MOVED_MODULES if old not in sys.modules]
    sys.modules.update({old: import_module(_MOVED_MODULES[old]) for old in added})
    try:
        yield
    finally:
        for old in added:
            del sys.modules[old]
