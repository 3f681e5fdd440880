"""Write an HTML page on where one or more detectors go wrong, and whether they really differ."""

import argparse
from pathlib import Path

from .options import add_scoring_options, positive

EXAMPLES = """example:
  %(prog)s --gt annotation_val.odgt --detections baseline.odgt mine.odgt --output report.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser)
    add = parser.add_argument
    add(
        "--detections",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="the others are compared with the first",
    )
    add("--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html")
    add("--worst", type=positive, default=6, metavar="N", help="images to draw for each run (default: 6)")
    add("--resamples", type=positive, default=1000, metavar="N", help="for the bootstrap (default: 1000)")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.inputs import read_inputs
    from ..files import refuse_to_overwrite, write_text
    from ..report.analysis import Run
    from ..report.page import render_report, run_names

    refuse_to_overwrite(args.output, args.gt, *args.detections)
    truth, results = read_inputs(args.gt, args.detections, args.protocol, args.category, args.images, args.no_clip)
    protocol = args.protocol or truth.protocol
    runs = [
        Run.of(name, truth, detections, protocol, args.boxes == "visible", args.iou)
        for name, detections in zip(run_names(args.detections), results, strict=True)
    ]
    page = render_report(
        truth,
        runs,
        protocol=protocol,
        boxes=args.boxes,
        iou=args.iou,
        truth_file=args.gt,
        image_folder=args.images,
        worst=args.worst,
        resamples=args.resamples,
    )
    write_text(args.output, page)
    print(f"Wrote {args.output}")
    return 0
