"""Read the truth and the result files to be scored against it."""

from collections.abc import Sequence
from pathlib import Path

from ..data.formats import read_detections, read_truth
from ..data.images import read_size
from ..data.locate import locate_images
from ..data.records import ImageTruth, Truth
from ..errors import CrowdpedError
from .protocols import Paired


def read_inputs(
    truth_file: Path,
    result_files: Sequence[Path],
    protocol: str | None = None,
    categories: Sequence[str] = (),
    image_folder: Path | None = None,
    no_clip: bool = False,
) -> tuple[Truth, list[Paired]]:
    """CrowdHuman's protocol clips boxes to the image. A size that no file gives is read from the image itself."""
    truth = read_truth(truth_file, categories)
    runs: list[Paired] = [read_detections(path, truth) for path in result_files]
    if (protocol or truth.protocol) == "crowdhuman" and not no_clip:
        unsized = [
            image
            for image, *results in zip(truth.images, *runs, strict=True)
            if image.size is None and any(found and len(found.scores) and found.size is None for found in results)
        ]
        if unsized:
            _read_sizes(unsized, truth_file, image_folder)
    return truth, runs


def _read_sizes(images: list[ImageTruth], truth_file: Path, folder: Path | None) -> None:
    try:
        paths = locate_images([image.file_name for image in images], truth_file, folder)
    except CrowdpedError:
        raise CrowdpedError(
            f"The CrowdHuman protocol clips boxes to the image, but neither file gives the size of {images[0].id!r} "
            "and its image was not found. Add width and height to the results, name the folder with --images, "
            "or accept different scores with --no-clip."
        ) from None
    for image, path in zip(images, paths, strict=True):
        image.size = read_size(path)
