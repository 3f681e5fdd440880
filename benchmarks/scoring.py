"""Scoring on a set the size of CrowdHuman's: `crowdped score` and `report` as whole processes, and the evaluator."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from crowdped import People
from crowdped.arrays import Floats
from crowdped.boxes import as_xywh
from crowdped.data.catalog import load_dataset
from crowdped.evaluation.evaluator import CrowdEvaluator
from crowdped.formats.odgt import detection_line
from crowdped.formats.records import ImageDetections

from .harness import Timing
from .workload import crowd_boxes

IMAGES, PEOPLE_PER_IMAGE, REGIONS_PER_IMAGE, SIZE = 4370, 22.9, 6, (1600, 1200)
_ROUNDS = 3
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


def _upper_part(boxes: Floats) -> Floats:
    return boxes - as_xywh(boxes)[:, 3:] * [0, 0, 0, 0.3]


def write_truth(folder: Path, images: int, detections: int = 0) -> Iterator[People]:
    """As ``truth.odgt`` and ``truth.json``. Gives each image's ``detections``, by default five for each person."""
    rng, lines, annotations = np.random.default_rng(0), [], []
    Image.new("1", SIZE).save(folder / "blank.png")
    for image in range(images):
        os.link(folder / "blank.png", folder / f"{image}.png")
        count = min(int(rng.geometric(1 / PEOPLE_PER_IMAGE)), 400)
        boxes = crowd_boxes(count + REGIONS_PER_IMAGE, rng, SIZE).round()
        rows = list(enumerate(zip(as_xywh(boxes).tolist(), as_xywh(_upper_part(boxes)).round().tolist(), strict=True)))
        entries = [{"tag": "person" if row < count else "mask", "fbox": a, "vbox": b} for row, (a, b) in rows]
        lines.append(json.dumps({"ID": str(image), "gtboxes": entries}) + "\n")
        annotations += [{"image_id": image, "iscrowd": row >= count, "bbox": a, "vis_bbox": b} for row, (a, b) in rows]

        # One good detection for each person, then ever worse and weaker ones.
        rank, person = np.divmod(np.arange(detections or 5 * count), count)
        shift = rng.normal(0, 1, (len(rank), 2)) * as_xywh(boxes[person])[:, 2:] * (0.07 + 0.25 * rank[:, None])
        found, scores = boxes[person] + np.tile(shift, 2), rng.beta(np.where(rank, 0.6, 4), np.where(rank, 4, 1))
        yield People(found, scores, SIZE, _upper_part(found))[np.argsort(-scores)]
    (folder / "truth.odgt").write_text("".join(lines))
    listed = [{"id": image, "file_name": f"{image}.png"} for image in range(images)]
    (folder / "truth.json").write_text(json.dumps({"images": listed, "annotations": annotations}))


def _cpu_time(command: list[str], rounds: int) -> Timing:
    runs = [subprocess.check_output([sys.executable, "-c", _MEASURE, *command]).split() for _ in range(rounds)]
    return Timing([float(run[0]) for run in runs], max(int(run[1]) for run in runs) * 1024)


def time_commands(folder: Path, images: int, peer: str | None) -> None:
    """The report compares two runs, with 1,000 resamples."""
    truth, found = str(folder / "truth.odgt"), str(folder / "found.odgt")
    with open(found, "w") as file:
        for image, people in enumerate(write_truth(folder, images)):
            file.write(detection_line(ImageDetections(str(image), people.boxes, people.scores, size=SIZE)))
    crowdped, files = [sys.executable, "-m", "crowdped"], ["--gt", truth, "--detections", found]
    ours = _cpu_time([*crowdped, "score", *files], _ROUNDS)
    print(f"{'crowdped score':<34}{ours}")
    print(f"{'crowdped report':<34}{_cpu_time([*crowdped, 'report', *files, found, '--output', f'{found}.html'], 1)}")
    if peer:
        theirs = _cpu_time([word.format(gt=truth, detections=found) for word in shlex.split(peer)], 1)
        print(f"{'peer':<34}{theirs}  {Timing(theirs.seconds * _ROUNDS, 0).over(ours)} the time of score")


def time_evaluator(folder: Path, images: int = 100) -> None:
    """At 1,000 detections an image, with the result files. In CPU-seconds, scaled to the whole set."""
    outputs = [{"instances": people.to_instances()} for people in write_truth(folder, images, detections=1000)]
    for name in ("truth.odgt", "truth.json"):
        dataset, rounds = load_dataset(str(folder / name)), []
        for _ in range(_ROUNDS):
            evaluator, started = CrowdEvaluator(dataset, folder / "out"), time.process_time()
            evaluator.process(dataset.records, outputs)
            shared = time.process_time()
            evaluator.evaluate()
            rounds.append((time.process_time() - started, time.process_time() - shared))
        total, alone = np.median(rounds, axis=0) * IMAGES / images
        print(f"{f'evaluator, {name}':<34}{total:7.1f} s, of which {alone:6.1f} s on the first rank alone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=IMAGES, metavar="N", help="for the commands")
    parser.add_argument("--peer", metavar="COMMAND", help="another scorer to time, with {gt} and {detections} in it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        time_commands(Path(first), args.images, args.peer)
        time_evaluator(Path(second))


if __name__ == "__main__":
    main()
