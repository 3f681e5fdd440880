"""Time crowdped against stock Detectron2. Ratios are medians over the rounds, with their range."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import detectron2
import torch

from crowdped.config.defaults import default_device
from crowdped.media.images import write_image
from crowdped.runtime.tuning import compute_dtype

from . import contenders, workload
from .harness import Contender, Timing, hardware, race

FAMILIES = ("v2f", "gbs")
STOCK = "stock"


def _against_stock(ours: dict[str, Contender], stock: partial, args: argparse.Namespace) -> dict[str, Timing]:
    theirs: dict[str, Contender] = {STOCK: partial(stock, amp=False), "  at our precision": partial(stock, amp=True)}
    if args.device == "cpu":
        theirs["  and with our allocator setting"] = partial(contenders.with_our_allocator, partial(stock, amp=True))
    timings = race(theirs | ours, args.device, args.rounds, args.repeats)
    print(f"{'':<34}{'time':>11}{'peak':>12}  speed over each form of stock")
    for name, timing in timings.items():
        ratios = [timings[side].over(timing) for side in theirs if name in ours]
        print(f"{name:<34}{timing}  {'   '.join(ratios)}")
    return timings


def inference(args: argparse.Namespace, folder: Path) -> None:
    build = partial(contenders.our_inference, args.device, args.weights)
    ours: dict[str, Contender] = {name: partial(build, name) for name in ("faster_rcnn", *FAMILIES)}
    for name in FAMILIES:
        ours[f"{name} in fp32"] = partial(build, name, fp32=True)
        if args.device == "cpu":
            paths = {f"{name} {kind} export": folder / f"{name}_{kind}.onnx" for kind in ("ONNX", "int8")}
            contenders.export(args.weights, name, *paths.values())
            ours |= {label: partial(contenders.exported_inference, path) for label, path in paths.items()}
    timings = _against_stock(ours, partial(contenders.stock_inference, args.device, args.weights), args)
    print(f"V2F takes {timings['v2f'].over(timings['faster_rcnn'])} the time of our Faster R-CNN")


def training(args: argparse.Namespace, folder: Path) -> None:
    ours: dict[str, Contender] = {
        name: partial(contenders.our_training, args.device, args.weights, name) for name in FAMILIES
    }
    _against_stock(ours, partial(contenders.stock_training, args.device, args.weights), args)


def matching(args: argparse.Namespace, folder: Path) -> None:
    names, on = ("gbs", "poto"), (args.device, args.weights)
    for people in (workload.PEOPLE, 10 * workload.PEOPLE):
        sides: dict[str, Contender] = {name: partial(contenders.label_assignment, *on, name, people) for name in names}
        sides["step"] = partial(contenders.our_training, *on, names[0], people)
        timings = race(sides, args.device, args.rounds, args.repeats)
        for name in names:
            label, share = f"{name}, {people} people", timings[name].over(timings["step"], "%")
            print(f"{label:<34}{timings[name]}  {share} of a GBS step")


def loading(args: argparse.Namespace, folder: Path) -> None:
    path, size = folder / "photo.jpg", (1920, 1080)
    write_image(path, workload.crowd_picture(size=size))
    sides = {name: partial(contenders.mapping, path, size, stock=name == STOCK) for name in (STOCK, "crowdped")}
    timings = race(sides, "cpu", args.rounds, repeats=20)
    print(f"{STOCK:<34}{timings[STOCK]}")
    print(f"{'crowdped':<34}{timings['crowdped']}  {timings[STOCK].over(timings['crowdped'])} its speed")


def main() -> None:
    jobs = {job.__name__: job for job in (inference, training, matching, loading)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(jobs), default=list(jobs), help="default: all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--weights", default="", help="a ResNet-50 to start from (default: timm's ImageNet weights)")
    args = parser.parse_args()
    args.repeats = 10 if args.device == "cuda" else 1

    precision = compute_dtype(torch.device(args.device))
    print(f"{hardware(args.device)}; {precision}; torch {torch.__version__}, Detectron2 {detectron2.__version__}")
    for name in args.jobs:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](args, Path(folder))


if __name__ == "__main__":
    main()
