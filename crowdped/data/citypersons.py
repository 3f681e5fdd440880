"""CityPersons' official annotation files."""

from io import BytesIO
from pathlib import Path

import numpy as np

from ..errors import CrowdpedError
from ..files import opened
from .records import Truth, image_truth, reading

IMAGE_SIZE = (2048, 1024)
_PEDESTRIAN = 1


def read_truth(path: Path) -> Truth:
    """Read ``anno_train.mat`` or ``anno_val.mat``. An image's ID is its position, from 1, as in result files."""
    from scipy.io import loadmat  # slow to import, and most scoring never needs it

    with opened(path, "rb") as file:
        content = BytesIO(file.read())
    try:
        (cells,) = (value for name, value in loadmat(content).items() if not name.startswith("__"))
    except Exception as error:  # SciPy has a different one for each way that a file can be damaged
        raise CrowdpedError(f"{path} is not a CityPersons annotation file ({error}).") from None
    images = []
    for position, cell in enumerate(cells.ravel(), start=1):
        with reading(f"{path}, image {position}"):
            city, name = (str(cell[key].item().item()) for key in ("cityname", "im_name"))
            # The rows are stored as uint8, uint16 or int16, in which an area overflows.
            rows = cell["bbs"].item().astype(np.float64).reshape(-1, 10)
            full, visible, ignore = rows[:, 1:5].tolist(), rows[:, 6:].tolist(), (rows[:, 0] != _PEDESTRIAN).tolist()
            images.append(image_truth(str(position), f"{city}/{name}", IMAGE_SIZE, full, visible, ignore))
    return Truth(images, "citypersons", [str(_PEDESTRIAN)])
