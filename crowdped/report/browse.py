"""Pictures of an experiment's data."""

from pathlib import Path

import numpy as np

from ..config import Experiment
from ..data.catalog import load_dataset
from ..data.images import write_image
from ..data.loader import Mapper
from ..data.mapper import EvalMapper, TrainMapper
from ..drawing.samples import draw_assignment, draw_sample
from ..weights.starting import load_weights


def browse(
    experiment: Experiment, output: Path, count: int, test: bool = False, matching: str | None = None
) -> list[Path]:
    """Draw ``count`` random samples, or with ``matching`` the labels that those weights give them."""
    settings = experiment.settings
    mapper: Mapper = TrainMapper(experiment.build_augmentations(), settings.image_format)
    names, folder = settings.train_sets, settings.train_images
    if test:
        mapper = EvalMapper(settings.min_size_test, settings.max_size_test, settings.image_format, with_truth=True)
        names, folder = settings.test_sets, settings.test_images
    records = [record for name in names for record in load_dataset(name, folder, settings.person_categories).records]
    if matching:
        model = experiment.build_model().eval()
        load_weights(model, matching, settings.image_format, trained_only=True)

    np.random.seed(max(settings.seed, 0))
    paths = []
    for index in sorted(np.random.permutation(len(records))[:count]):
        sample = mapper(records[index])
        picture = (
            draw_assignment(model, sample, settings.image_format)
            if matching
            else draw_sample(sample, settings.image_format)
        )
        paths.append(output / f"{'matching' if matching else 'sample'}_{index}_{Path(sample['file_name']).stem}.jpg")
        write_image(paths[-1], picture)
    return paths
