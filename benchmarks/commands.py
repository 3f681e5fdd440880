"""Whole commands from a cold start, on a small and a larger input, as multiples of importing torch."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crowdped.synthetic.figures import write_crowds

from .harness import hardware


def _seconds(words: list[str], folder: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100, help="of 640×480, in the larger input")
    parser.add_argument("--masks", type=Path, metavar="COCO_JSON", help="also time compose on this file")
    args = parser.parse_args()
    truth, one = "annotation_val.odgt", "Images/val_000000.jpg"
    commands = [
        "--help",
        "export pretrained/fast --output fast.onnx",
        f"predict pretrained/fast {one} --output one",
        f"predict fast.onnx {one} --output one-onnx",
        "predict pretrained/fast Images --output all",
        f"score --gt {truth} --detections all",
        f"report --gt {truth} --detections all",
        "label pretrained/fast Images --output labelled",
        f"browse --config-file mini/v2f --output seen DATASETS.TRAIN {truth}",
        f"train --config-file pretrained/finetune --eval-only DATASETS.TEST {truth} OUTPUT_DIR scored",
        *([f"compose {args.masks.resolve()} --output crowds --count {args.images}"] if args.masks else []),
    ]
    with tempfile.TemporaryDirectory() as folder:
        write_crowds(Path(folder), "val", count=args.images, size=(640, 480), max_people=24)
        unit = min(_seconds(["-c", "import torch, torchvision"], folder) for _ in range(2))
        print(f"{hardware('cpu')}; importing torch and torchvision takes {unit:.1f} s")
        for command in commands:
            seconds = _seconds(["-m", "crowdped", *command.split()], folder)
            print(f"{command[:60]:<62}{seconds:6.1f} s {seconds / unit:6.1f}×", flush=True)


if __name__ == "__main__":
    main()
