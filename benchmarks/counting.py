"""How right `crowdped count` is on MOTChallenge sequences with true tracks, and what it adds to the model's time."""

import argparse
import contextlib
import io
import tempfile
from collections import defaultdict
from dataclasses import fields
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import yaml

from crowdped import Detector, PeopleCounter
from crowdped.arrays import Size
from crowdped.cli import main as crowdped
from crowdped.counting.counter import Event, Rules
from crowdped.formats.mot_tracks import read_track_file
from crowdped.jobs.count.job import Count
from crowdped.jobs.count.options import Options
from crowdped.jobs.count.saved_mot import timed_tracks
from crowdped.jobs.job import Inputs
from crowdped.media.video import VideoReader

from .harness import Step, hardware, race
from .predict import model_alone

Paths = dict[int, list[tuple[float, float, float]]]  # by ID: the time and the feet, in each frame
Crossings = dict[tuple[str, str], list[float]]  # their times, by the line and the direction
Stays = list[tuple[int, float]]  # the ID and the length of each visit

_LINES = {f"{eighths}/8": eighths / 8 for eighths in range(2, 7)}  # shares of the width
_ZONE_LEFT, _ZONE_RIGHT, _ZONE_TOP = 1 / 8, 7 / 8, 1 / 3  # it reaches the bottom
_SAME_CROSSING, _SHORTEST_STAY = 1.0, 0.5  # seconds
_STRIDES = {1: "", 3: "-stride3"}


def site_for(size: Size) -> dict[str, dict[str, list[list[float]]]]:
    width, height = size
    left, right, top = _ZONE_LEFT * width, _ZONE_RIGHT * width, _ZONE_TOP * height
    return {
        "lines": {name: [[share * width, height], [share * width, 0]] for name, share in _LINES.items()},
        "zones": {"zone": [[left, top], [right, top], [right, height], [left, height]]},
    }


def true_crossings(paths: Paths, width: int) -> Crossings:
    """Not by the counter: every change of side between two frames is one."""
    crossings = defaultdict(list)
    for path in paths.values():
        for (_, before, _), (time, after, _) in pairwise(path):
            for name, share in _LINES.items():
                if (before > share * width) != (after > share * width):
                    crossings[name, "in" if after > before else "out"].append(time)
    return crossings


def true_stays(paths: Paths, size: Size, rate: float) -> Stays:
    """Not by the counter: every run of frames with the feet inside is one, unless it is very short."""

    def is_inside(point: tuple[float, float, float]) -> bool:
        return _ZONE_LEFT <= point[1] / size[0] <= _ZONE_RIGHT and point[2] / size[1] >= _ZONE_TOP

    runs = [(person, list(run)) for person, path in paths.items() for inside, run in groupby(path, is_inside) if inside]
    return [(person, len(run) / rate) for person, run in runs if len(run) / rate >= _SHORTEST_STAY]


def crossing_f1(true: Crossings, events: list[Event]) -> float:
    """Pairing each true crossing with the earliest that is near enough gives the most pairs."""
    found, pairs = [event for event in events if event.place in _LINES], 0
    for key, times in true.items():
        left = sorted(event.seconds for event in found if (event.place, event.event) == key)
        for time in sorted(times):
            if near := [each for each in left if abs(each - time) <= _SAME_CROSSING]:
                left.remove(near[0])
                pairs += 1
    return 2 * pairs / (len(found) + sum(map(len, true.values())))


def _zone_figures(stays: Stays) -> np.ndarray:
    """The visitors, and the mean dwell of a visit and of a visitor."""
    visitors, seconds = len({person for person, _ in stays}), sum(length for _, length in stays)
    return np.array([visitors, seconds / max(len(stays), 1), seconds / max(visitors, 1)])


def _counted(file: Path, times: dict[int, float], size: Size, rules: Rules) -> list[Event]:
    counter = PeopleCounter(site_for(size), rules=rules)
    tracks = timed_tracks(file.stem, file, read_track_file(file).frames, times, size, None)
    return [event for people, _ in tracks.frames() for event in counter.update(people)] + counter.finish()


def _track_file(sequence: Path, stride: int, folder: Path, model: str) -> Path:
    if not (file := folder / f"{sequence.name}{_STRIDES[stride]}.txt").exists():
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
            options = "--track", "--no-draw", "--stride", str(stride), "--output", scratch
            if crowdped(["predict", model, str(sequence), *options]):
                raise SystemExit(1)
            folder.mkdir(parents=True, exist_ok=True)
            file.write_bytes(Path(scratch, "mot", f"{sequence.name}.txt").read_bytes())
    return file


def accuracy(args: argparse.Namespace) -> None:
    rules = Rules(**{rule.name: getattr(args, rule.name) for rule in fields(Rules)})
    print("| Sequence | True crossings | F1 | F1, stride 3 | Visitors | Dwell of a visit, s | Dwell of a visitor, s |")
    print("|---" * 7 + "|")
    for sequence in args.sequences:
        frames, size, rate = read_track_file(sequence / "gt" / "gt.txt")
        assert size and rate, f"{sequence} needs a seqinfo.ini"
        paths: Paths = defaultdict(list)
        for number, (ids, boxes) in enumerate(frames):
            for person, (x1, _, x2, y2) in zip(ids.tolist(), boxes.tolist(), strict=True):
                paths[person].append((number / rate, (x1 + x2) / 2, y2))
        events = {}
        for stride in _STRIDES:
            times = {number + 1: number / rate for number in range(0, len(frames), stride)}
            events[stride] = _counted(_track_file(sequence, stride, args.saved, args.model), times, size, rules)
        crossings, true = true_crossings(paths, size[0]), _zone_figures(true_stays(paths, size, rate))
        found = _zone_figures([(event.id, event.visit.seconds) for event in events[1] if event.visit])
        cells = [f"{crossing_f1(crossings, each):.3f}" for each in events.values()]
        cells += [
            f"{ours:.3g} for {truth:.3g} ({ours / truth - 1:+.0%})" for ours, truth in zip(found, true, strict=True)
        ]
        print(f"| {sequence.name} | {sum(map(len, crossings.values()))} |", " | ".join(cells), "|")


def _count(model: str, device: str, video: Path, folder: Path) -> Step:
    detector, site = Detector.load(model, device=device), folder / "site.yaml"
    with contextlib.closing(VideoReader(video)) as reader:
        site.write_text(yaml.safe_dump(site_for(next(iter(reader)).read().shape[1::-1])))

    def step() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            Count(site, folder / "counted", Options()).from_footage(Inputs([str(video)]), lambda: detector)

    return step


def speed(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        contenders = {
            "the model on decoded frames": partial(model_alone, args.model, args.device, args.video),
            "count, with its report": partial(_count, args.model, args.device, args.video, Path(scratch)),
        }
        timings = race(contenders, args.device, args.rounds)
    print(f"{args.model} on {hardware(args.device)}: {args.video.name}")
    for name, timing in timings.items():
        print(f"{name:<30}{timing}")
    alone, counted = timings.values()
    print(f"count has {alone.over(counted, '%')} of the model's frame rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    (scoring := parts.add_parser("accuracy")).set_defaults(run=accuracy)
    scoring.add_argument("sequences", nargs="+", type=Path, help="choose settings on other sequences than you report")
    scoring.add_argument(
        "--saved", type=Path, default=Path("output/counting"), help="where the model's tracks are kept"
    )
    for rule in fields(Rules):
        scoring.add_argument(f"--{rule.name.replace('_', '-')}", type=float, default=rule.default)
    (timing := parts.add_parser("speed")).set_defaults(run=speed)
    timing.add_argument(
        "video", type=Path, help="a short one: its decoded frames are held in memory, 6 MB each at 1080p"
    )
    timing.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    timing.add_argument("--rounds", type=int, default=2)
    for part in (scoring, timing):
        part.add_argument("--model", default="pretrained/fast")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
