"""Read truth and results in any supported format, and pair them up."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ..errors import CrowdpedError, some_of
from ..files import opened, read_json
from . import citypersons, coco, odgt
from .images import IMAGE_SUFFIXES
from .records import ImageDetections, Truth


def _is_odgt(path: Path) -> bool:
    # CrowdDet names its .odgt results .json, so the name alone does not settle it.
    with opened(path, "rb") as file:
        start = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
    return not start or ".odgt" in path.name.lower() or b'"gtboxes"' in start or b'"dtboxes"' in start


def read_truth(
    path: Path, person_categories: Sequence[str | int] = (), *, split: str = "val", with_fields: bool = False
) -> Truth:
    if ".mat" in (suffix.lower() for suffix in path.suffixes[-2:]):
        truth = citypersons.read_truth(path)
    elif _is_odgt(path):
        truth = odgt.read_truth(path, with_fields)
    else:
        truth = coco.parse_truth(read_json(path), path, person_categories, with_fields)
    if not truth.images:
        raise CrowdpedError(f"{path} lists no images.")
    truth.name = truth.name or path.name.removesuffix(".gz").rsplit(".", 1)[0]
    return truth


def read_detections(path: Path, truth: Truth) -> list[ImageDetections | None]:
    """The detections for each image of ``truth``, in its order. None stands for an image absent from the file."""
    if _is_odgt(path):
        detections = odgt.read_detections(path)
    else:
        detections = coco.parse_detections(read_json(path), path, truth.person_categories)

    by_id = {image.id: position for position, image in enumerate(truth.images)}
    by_name = _index_by_name([image.file_name for image in truth.images])
    paired: list[ImageDetections | None] = [None] * len(truth.images)
    unknown = []
    for found in detections:
        # A file that names its images numbered them itself, so its IDs mean nothing here.
        position = by_id.get(found.id) if found.file_name is None else None
        if position is None:
            names = _spellings(found.file_name or found.id)
            position = next((by_name[name] for name in names if name in by_name), None)
        if position is None:
            unknown.append(repr(found.file_name or found.id))
        elif paired[position] is not None:
            raise CrowdpedError(f"{path} has two entries for the image {truth.images[position].file_name!r}.")
        else:
            paired[position] = found
    if unknown:
        raise CrowdpedError(
            f"{path} has detections for images that are not in the truth: {some_of(unknown)}. "
            f"The truth's IDs look like {truth.images[0].id!r}. Is it the same split?"
        )
    return paired


def _spellings(file_name: str) -> list[str]:
    """A path without its image suffix, then ever shorter tails of it."""
    path = PurePosixPath(str(file_name).replace("\\", "/"))
    parts = (path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _index_by_name(file_names: Sequence[str]) -> dict[str, int]:
    names = [(name, position) for position, file_name in enumerate(file_names) for name in _spellings(file_name)]
    uses = Counter(name for name, _ in names)
    return {name: position for name, position in names if uses[name] == 1}
