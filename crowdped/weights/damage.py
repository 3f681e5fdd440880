"""Notice weights that a bad copy or a diverged run has spoilt. They would find nobody, and say nothing."""

from collections.abc import Mapping
from typing import Any

from ..errors import CrowdpedError, some_of

_LARGEST = 1e12  # far above any trained value. Random bytes, read as numbers, pass it within a few values.


def check_weights(arrays: Mapping[str, Any], source: object) -> None:
    """``arrays`` are NumPy's or torch's. A single number may be a bound, and so of any size."""
    wrong = [
        name
        for name, values in arrays.items()
        if "float" in str(values.dtype) and len(flat := values.reshape(-1)) > 1
        if not float(abs(flat).max()) < _LARGEST
    ]
    if wrong:
        raise CrowdpedError(
            f"{source} is damaged: {some_of(wrong, 2)} holds values that are not finite, or absurdly large. "
            "Copy or export the model again."
        )
