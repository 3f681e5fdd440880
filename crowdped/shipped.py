"""The configs and models that come with the package."""

from difflib import get_close_matches
from os import PathLike
from pathlib import Path

from .errors import CrowdpedError

_PACKAGE = Path(__file__).resolve().parent
# Inside the package when installed from a wheel, beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
ACCURATE, FEN = "pretrained/accurate", "pretrained/fen"
READY_MODELS = ("pretrained/fast", ACCURATE, FEN)


def shipped_configs() -> list[str]:
    """The names of those that describe a whole experiment."""
    paths = [path.relative_to(SHIPPED) for pattern in ("*/**/*.yaml", "lazy/*.py") for path in SHIPPED.glob(pattern)]
    return sorted(path.as_posix() for path in paths if not path.stem.startswith("base") and path.parts[0] != "variants")


def find_config(name: str | Path) -> Path:
    """A config file, or a shipped one by a name such as ``mini/v2f``."""
    shipped = SHIPPED / str(name).removeprefix("configs/")
    for path in (Path(name).expanduser(), *(Path(f"{shipped}{suffix}") for suffix in ("", ".yaml", ".py"))):
        if path.is_file():
            return path
    similar = get_close_matches(str(name), shipped_configs(), n=3)
    hint = f"Did you mean {' or '.join(similar)}?" if similar else "`crowdped configs` lists the shipped ones."
    raise CrowdpedError(f"There is no config {str(name)!r}. {hint}")


def ready_model(name: object) -> Path | None:
    """The file of one of the ``READY_MODELS``. None for any other name."""
    return _PACKAGE / f"{name}.safetensors" if (name := Path(str(name)).as_posix()) in READY_MODELS else None


def find_model(name: str | PathLike[str]) -> Path:
    """A ready model by its name, or a file or a run's folder by its path."""
    path = ready_model(name) or Path(name).expanduser()
    if not path.exists():
        raise CrowdpedError(
            f"The model {name} does not exist. Give {', '.join(READY_MODELS)}, a training output folder or an export."
        )
    return path
