"""``DATALOADER.SAMPLER_TRAIN``: Detectron2's samplers by name, seeded so that a resumed run sees the same data."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from detectron2.data.samplers import RandomSubsetTrainingSampler, RepeatFactorTrainingSampler
from torch.utils.data import Sampler

from ..data.catalog import Record
from ..errors import CrowdpedError

_NAMES = ("TrainingSampler", "RepeatFactorTrainingSampler", "RandomSubsetTrainingSampler", "WeightedTrainingSampler")


def build_sampler(cfg: CfgNode, datasets: Sequence[list[Record]], seed: int) -> Sampler[int] | None:
    name, records = cfg.DATALOADER.SAMPLER_TRAIN, [record for dataset in datasets for record in dataset]
    if name not in _NAMES:
        raise CrowdpedError(f"DATALOADER.SAMPLER_TRAIN must be one of {', '.join(_NAMES)}, not {name!r}.")
    if name == "TrainingSampler":
        return None
    if name == "RandomSubsetTrainingSampler":
        if not 1 <= (ratio := cfg.DATALOADER.RANDOM_SUBSET_RATIO) * len(records) <= len(records):
            raise CrowdpedError("DATALOADER.RANDOM_SUBSET_RATIO must be at most 1, and leave at least one image.")
        return RandomSubsetTrainingSampler(len(records), ratio, seed_shuffle=seed, seed_subset=seed)
    if name == "RepeatFactorTrainingSampler":
        threshold = cfg.DATALOADER.REPEAT_THRESHOLD
        factors = RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(records, threshold)
    else:
        factors = torch.tensor(_set_factors(cfg)).repeat_interleave(torch.tensor([len(each) for each in datasets]))
    return RepeatFactorTrainingSampler(factors, seed=seed)


def _set_factors(cfg: CfgNode) -> list[float]:
    try:
        given = {name: float(factor) for name, factor in cfg.DATASETS.TRAIN_REPEAT_FACTOR}
    except (TypeError, ValueError):
        given = {}
    if not given or given.keys() - set(cfg.DATASETS.TRAIN) or not all(factor > 0 for factor in given.values()):
        raise CrowdpedError(
            "WeightedTrainingSampler needs DATASETS.TRAIN_REPEAT_FACTOR: pairs of an entry of DATASETS.TRAIN and a "
            "positive number."
        )
    return [given.get(name, 1.0) for name in cfg.DATASETS.TRAIN]
