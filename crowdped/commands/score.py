"""Score a result file from any detector."""

import argparse
import json
from pathlib import Path

from .options import add_scoring_options

EXAMPLES = """examples:
  %(prog)s --gt annotation_val.odgt --detections detections.odgt
  %(prog)s --gt anno_val.mat --detections results.json --json scores.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser)
    parser.add_argument("--detections", type=Path, required=True, metavar="FILE", help=".odgt or COCO results")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.inputs import read_inputs
    from ..evaluation.protocols import score
    from ..files import refuse_to_overwrite, write_text

    if args.json:
        refuse_to_overwrite(args.json, args.gt, args.detections)
    truth, (detections,) = read_inputs(
        args.gt, [args.detections], args.protocol, args.category, args.images, args.no_clip
    )
    scores = score(truth, detections, args.protocol, args.boxes == "visible", args.iou)
    if truth.format == "coco" and args.boxes == "full":
        from ..evaluation.coco_ap import coco_ap

        scores.metrics |= coco_ap(truth, detections)
    print(
        f"{args.protocol or truth.protocol} protocol, {args.boxes} boxes, IoU {args.iou:g}, {len(detections):,} images"
    )
    if absent := sum(found is None for found in detections):
        print(f"{absent:,} of them are absent from the results, and count as all missed")
    print(scores)
    if args.json:
        write_text(args.json, json.dumps(scores.metrics, indent=2) + "\n")
    return 0
