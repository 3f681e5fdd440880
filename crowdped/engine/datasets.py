"""An experiment's data sets: loaded once, checked against the model, and told apart by their content."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache

import numpy as np
from detectron2.utils import comm

from ..config import Experiment
from ..data.catalog import Dataset, Record, load_dataset
from ..errors import CrowdpedError
from ..media.images import check_images
from ..runtime.traits import ModelTraits


def _boxes_of_each(experiment: Experiment, name: str, sources: Sequence[str]) -> Sequence[str]:
    boxes = getattr(experiment.settings, name)
    if set(boxes) - {"visible", "full", ""} or len(boxes) not in (0, 1, len(sources)):
        raise CrowdpedError(
            f'{experiment.keys[name]} takes "visible", "full" or "": one value, or one for each of the {len(sources)} '
            f"sets. It is {list(boxes)}."
        )
    return boxes if len(boxes) == len(sources) else [""] * len(sources)


def _load(experiment: Experiment, source: str, folder: str, boxes: str, default: Sequence[str], split: str) -> Dataset:
    """One word for several sets counts only for those whose format leaves the boxes open."""
    load = experiment.cache.setdefault("load_dataset", cache(load_dataset))
    words = set(default) - {""}
    default_boxes = words.pop() if len(words) == 1 else ""
    return load(source, folder, experiment.settings.person_categories, boxes, default_boxes=default_boxes, split=split)


def training_sets(experiment: Experiment) -> list[Dataset]:
    settings = experiment.settings
    default = settings.train_boxes if len(settings.train_boxes) == 1 else ()
    boxes = _boxes_of_each(experiment, "train_boxes", settings.train_sets)
    return [
        _load(experiment, source, settings.train_images, word, default, "train")
        for source, word in zip(settings.train_sets, boxes, strict=True)
    ]


def training_records(experiment: Experiment) -> list[Record]:
    return [record for dataset in training_sets(experiment) for record in dataset.records]


def validation_set(experiment: Experiment, source: str) -> Dataset:
    settings = experiment.settings
    boxes = dict(zip(settings.test_sets, _boxes_of_each(experiment, "test_boxes", settings.test_sets), strict=True))
    default = settings.test_boxes if len(settings.test_boxes) == 1 else settings.train_boxes
    return _load(experiment, source, settings.test_images, boxes.get(source, ""), default, "val")


def has_people(record: Record) -> bool:
    return any(not each.get("iscrowd") for each in record.get("annotations", []))


def count_test_people(experiment: Experiment, source: str, trained_on: Sequence[Dataset]) -> tuple[int, int]:
    """The people in a test set, and how many of its images are among those that are trained on."""
    dataset = validation_set(experiment, source)
    learnt = {os.path.realpath(record["file_name"]) for each in trained_on for record in each.records}
    people = sum(int((~image.ignore).sum()) for image in dataset.truth.images)
    return people, sum(os.path.realpath(record["file_name"]) in learnt for record in dataset.records)


def known_boxes(datasets: Sequence[Dataset]) -> set[str]:
    """The kinds of label that the images with people have."""
    return {record["known_boxes"] for dataset in datasets for record in dataset.records if has_people(record)}


def check_learnable(experiment: Experiment, traits: ModelTraits, knows_both_boxes: bool) -> None:
    """``knows_both_boxes``: the model starts from weights that already give both."""
    datasets, key = training_sets(experiment), experiment.keys["train_boxes"]
    kinds = known_boxes(datasets)
    if traits.gives_visible_boxes and "both" not in kinds and not knows_both_boxes:
        raise CrowdpedError(
            "The training data has one box a person, so there is nothing for the FEN to learn. Fine-tune a model that "
            "has one, such as pretrained/fast; train a model with one box, such as mini/gbs or mini/faster_rcnn; or "
            "make crowds with both boxes from COCO masks: see `crowdped compose --help`."
        )
    for dataset in datasets:
        name = dataset.truth.name
        if traits.gives_visible_boxes and dataset.truth.boxes_assumed and known_boxes([dataset]):
            raise CrowdpedError(
                f"{name} has one box a person, and its format does not say which. Set {key} to visible, if the "
                "boxes go round what can be seen of each person, or to full, if they include the hidden parts."
            )
        if unlearnable := known_boxes([dataset]) - set(traits.learns_from):
            raise CrowdpedError(f"This model cannot learn from {name}, with only {min(unlearnable)} boxes.")
    if not traits.gives_visible_boxes and "visible" in kinds and len(kinds) > 1:
        raise CrowdpedError(
            "This model gives one box a person, but some training sets have only visible boxes and others full ones. "
            "Train on one kind, or train V2F-Net, which learns from both."
        )


def check_decodable(datasets: Sequence[Dataset]) -> None:
    """Each rank takes a share, and all stop together."""
    paths = [record["file_name"] for dataset in datasets for record in dataset.records]
    try:
        problem = check_images(paths[comm.get_rank() :: comm.get_world_size()])  # type: ignore[func-returns-value]
    except CrowdpedError as error:
        problem = str(error)
    if problems := [each for each in comm.all_gather(problem) if each]:
        raise CrowdpedError("\n".join(problems))


def content_digest(datasets: Sequence[Dataset]) -> str:
    """The same wherever the files are. An image counts by its size in bytes, which spares reading it."""
    digest = hashlib.sha256()
    for dataset in datasets:
        for image, record in zip(dataset.truth.images, dataset.records, strict=True):
            digest.update(f"{image.known_boxes} {os.path.getsize(record['file_name'])}".encode())
            for values in (image.boxes, image.visible_boxes, image.ignore):
                digest.update(b"" if values is None else np.asarray(values, np.float32).tobytes())
    return digest.hexdigest()[:16]
