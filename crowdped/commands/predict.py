"""Find the people in images, folders, videos or a camera's stream."""

import argparse
from pathlib import Path

from .options import fraction, positive

EXAMPLES = """examples:
  %(prog)s output/mini/v2f photos/ --output found
  %(prog)s model.onnx street.mp4 "frames/*.png" --output found --format mot coco
  %(prog)s model.safetensors 0 --output found          camera 0, until Ctrl-C"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a training output folder or an exported file")
    add("inputs", nargs="+", metavar="INPUT", help="an image, a video, a folder, a glob or a camera's number")
    add("--output", type=Path, required=True, metavar="DIR")
    add(
        "--format",
        nargs="+",
        choices=["odgt", "coco", "mot"],
        default=["odgt"],
        help="of the detections (default: odgt)",
    )
    add(
        "--threshold",
        type=fraction,
        help="the least score to keep (default: the model's best on validation; 0 to score)",
    )
    add("--no-draw", action="store_true", help="write no pictures or video")
    add("--parts", action="store_true", help="also draw the score of each body part, for images and a V2F model")
    add("--max-frames", type=positive, metavar="N", help="of each video or camera")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--fp32", action="store_true", help="do not use 16-bit arithmetic")


def run(args: argparse.Namespace) -> int:
    from ..data.sources import find_sources
    from ..errors import CrowdpedError
    from ..inference.detector import Detector
    from ..predict.job import DRAWN, Prediction

    sources = find_sources(args.inputs, skipped=args.output / DRAWN)
    detector = Detector.load(
        args.model, score_threshold=args.threshold, device=args.device, fp32=args.fp32, part_scores=args.parts
    )
    without_torch = args.model.suffix.lower() == ".onnx"
    failures = Prediction(detector, args.output, args.format, not args.no_draw, without_torch, args.max_frames).run(
        sources
    )
    print(f"Detections that score over {detector.score_threshold:g} are in {args.output}")
    if failures:
        raise CrowdpedError(f"{failures} of the {len(sources)} inputs failed, as named above. The others are done.")
    return 0
