"""The ready models and their exports on a 1080p frame, beside Ultralytics' YOLO26 if that is installed."""

import argparse
import os
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crowdped import Detector
from crowdped.cli import main as crowdped
from crowdped.media.images import read_image, write_image
from crowdped.runtime.allocator import reuse_freed_memory

from .harness import Contender, Step, hardware, race
from .workload import crowd_picture

_WARM_UP = 3


def _warm(step: Step) -> Step:
    reuse_freed_memory()  # for every side alike
    for _ in range(_WARM_UP):
        step()
    return step


def _ours(model: str, frame: Path, **options: Any) -> Step:
    return _warm(partial(Detector.load(model, **options), read_image(frame)))


def _complete(model: str, frame: Path, **options: Any) -> Step:
    pixels = read_image(frame)
    visible = Detector.load("pretrained/fast", **options)(pixels).visible_boxes
    return _warm(partial(Detector.load(model, **options).complete, pixels, visible))


def _yolo(name: str, frame: Path, device: str) -> Step:
    """Its default path. It has no NMS, so random weights take the time of trained ones."""
    os.environ["YOLO_OFFLINE"] = "true"
    import torch
    from ultralytics import YOLO

    threads = torch.get_num_threads()
    step = _warm(partial(YOLO(f"{name}.yaml"), read_image(frame)[:, :, ::-1].copy(), device=device, verbose=False))
    torch.set_num_threads(threads)  # it would keep a core free, and we do not
    return _warm(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="pretrained/fast")
    parser.add_argument("--frame", type=Path, help="default: a drawn crowd")
    parser.add_argument("--dense", action="store_true", help="for a one-pass model: export its dense graph")
    parser.add_argument("--int8", metavar="IMAGES", help="also time an int8 export, calibrated on these")
    parser.add_argument("--accurate", action="store_true", help="also time pretrained/accurate and fen, and complete")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        frame, exported, small = args.frame or Path(folder, "frame.jpg"), f"{folder}/a.onnx", f"{folder}/int8.onnx"
        if not args.frame:
            write_image(frame, crowd_picture(size=(1920, 1080)))
        ours = partial(_ours, frame=frame, device=args.device)
        export = ["export", args.model, *["--dense"] * args.dense, "--output"]
        crowdped([*export, exported])
        sides: dict[str, Contender] = {
            "default Detector": partial(ours, args.model),
            "in fp32": partial(ours, args.model, fp32=True),
            "ONNX export": partial(ours, exported),
        }
        if args.int8 and crowdped([*export, small, "--int8", args.int8]) == 0:
            sides["int8 ONNX export"] = partial(ours, small)
        peers = ("yolo26s", "yolo26n") if find_spec("ultralytics") else ()
        sides |= {name: partial(_yolo, name, frame, args.device) for name in peers}
        timings = race(sides, args.device, args.rounds, repeats=8)
        references = ["default Detector", *peers[:1]]
        print(f"{args.model} on {hardware(args.device)}. Speed over: {', '.join(references)}")
        for name, timing in timings.items():
            print(f"{name:<34}{timing}  {'   '.join(timings[each].over(timing) for each in references)}")
        if args.accurate:
            slow: dict[str, Contender] = {
                "fen": partial(ours, "pretrained/fen"),
                "fen, tiles off": partial(ours, "pretrained/fen", tiles="off"),
                "accurate": partial(ours, "pretrained/accurate"),
            }
            for name in ("fast", "fen"):
                slow[f"{name}.complete"] = partial(_complete, f"pretrained/{name}", frame, device=args.device)
            timings = race(slow, args.device, rounds=3)
            print("Speed over: fen")
            for name, timing in timings.items():
                print(f"{name:<34}{timing}  {timings['fen'].over(timing)}")


if __name__ == "__main__":
    main()
