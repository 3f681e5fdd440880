"""Write an HTML page on where one or more detectors go wrong, and whether they really differ."""

import argparse
from pathlib import Path

from .options import positive
from .scoring_options import add_scoring_options, read_scoring_inputs

EXAMPLES = """examples:
  %(prog)s --detections output/baseline output/mine
  %(prog)s --gt annotation_val.odgt --detections baseline.odgt mine.odgt --output report.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser)
    add = parser.add_argument
    add(
        "--detections",
        type=Path,
        nargs="+",
        required=True,
        metavar="PATH",
        help="result files or runs' folders; the others are compared with the first",
    )
    add(
        "--output",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="default: report.html. The curves go beside it, in report_curves.pdf and report_curves.csv",
    )
    add("--worst", type=positive, default=6, metavar="N", help="images to draw for each run (default: 6)")
    add("--resamples", type=positive, default=1000, metavar="N", help="for the bootstrap (default: 1000)")


def run(args: argparse.Namespace) -> int:
    from ..files import write_text
    from ..report.analysis import Run
    from ..report.curve_files import write_curves_csv, write_curves_pdf
    from ..report.page import render_report, run_names

    pdf, csv = (args.output.with_name(f"{args.output.stem}_curves.{suffix}") for suffix in ("pdf", "csv"))
    inputs = read_scoring_inputs(args, args.detections, [args.output, pdf, csv])
    named = zip(run_names(args.detections), inputs.runs, strict=True)
    runs = [Run.of(name, detections, inputs.scorer) for name, detections in named]
    write_text(args.output, render_report(inputs, runs, worst=args.worst, resamples=args.resamples))
    write_curves_pdf(pdf, runs)
    write_curves_csv(csv, runs)
    print(f"{inputs.truth.name}: {inputs.truth}")
    print(f"Wrote {args.output}, {pdf} and {csv}")
    return 0
