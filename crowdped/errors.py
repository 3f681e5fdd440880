"""Errors that the user can put right."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

_LEAST_TORCH = (2, 6)
_HOW_TO_INSTALL = {
    "detectron2": (
        "It is not on PyPI. Install it from conda-forge:\n"
        "    conda install -c conda-forge detectron2\n"
        "or build it against your torch:\n"
        "    pip install --no-build-isolation git+https://github.com/facebookresearch/detectron2.git"
    ),
    "trackers": (
        "Install it without its dependencies, which include a second OpenCV:\n"
        "    pip install supervision rich\n"
        "    pip install --no-deps trackers"
    ),
    "pillow_heif": "Install it with `pip install pillow-heif`.",
}


def without_passwords(text: str) -> str:
    """Cut the login and the query out of any URL, also of one that is mistyped or was taken for a path."""
    text = re.sub(r"\b([a-zA-Z]{3,6}:/+)\S*@", r"\1", text)
    return re.sub(r"\b([a-zA-Z]{3,6}:/+[^\s=?]*)[=?][^\s'\"]*", r"\1", text)


class CrowdpedError(Exception):
    """The message says what is wrong. The command line prints it without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def require(*modules: str) -> None:
    """Stop, saying how to install it, if one of these packages is missing."""
    for module in modules:
        if find_spec(module) is None:
            advice = _HOW_TO_INSTALL.get(module, f"Install it with `pip install {module}`.")
            raise CrowdpedError(f"This needs {module}, which is not installed. {advice}")
    if "detectron2" in modules:
        _check_torch()


@cache
def _check_torch() -> None:
    """pip is not asked for a torch, lest it replace the one that Detectron2 was built against."""
    with suppress(ImportError):  # built in place, with no record of its version
        from importlib.metadata import version

        if tuple(map(int, re.findall(r"\d+", version("torch"))[:2])) < _LEAST_TORCH:
            raise CrowdpedError(
                f"This needs torch {_LEAST_TORCH[0]}.{_LEAST_TORCH[1]} or later, not {version('torch')}. "
                "Upgrade it and build Detectron2 again, or make a new environment with `make env` or `make cuda`."
            )


def some_of(items: Iterable[object], shown: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
