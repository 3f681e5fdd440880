"""Score a result file from any detector or tracker."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import CrowdpedError
from .scoring_options import add_scoring_options, read_scoring_inputs

if TYPE_CHECKING:
    from ..evaluation.inputs import Inputs

EXAMPLES = """examples:
  %(prog)s --gt annotation_val.odgt --detections detections.odgt
  %(prog)s --gt anno_val.mat --detections results.json --json scores.json
  %(prog)s --gt MOT17-02:second-half --detections predictions/
  %(prog)s --gt MOT17-09 --detections tracks.txt
  %(prog)s --detections output/my_run --iou 0.75"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser)
    parser.add_argument(
        "--detections",
        type=Path,
        required=True,
        metavar="PATH",
        help=".odgt, COCO or MOTChallenge results, or a folder that train or predict wrote",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")


def _score_tracks(args: argparse.Namespace, inputs: "Inputs") -> dict[str, Any]:
    """Print and return the scores of the tracks, if the results have any."""
    from ..evaluation.tracks import score_tracks
    from ..formats.mot_tracks import NoTrackIds
    from ..formats.readers import is_mot_results

    results = args.detections if (args.detections / "mot").is_dir() else inputs.result_files[0]
    if not is_mot_results(results):
        return {}
    try:
        tracks = score_tracks(inputs.source, results, args.iou, inputs.categories, args.result_category)
    except NoTrackIds:
        return {}
    except CrowdpedError as error:  # the scores of the boxes stand
        print(f"No HOTA, MOTA or IDF1: {error}")
        return {}
    print(f"\nTracks, by MOTChallenge's rules\n{tracks}")
    return tracks.metrics | ({"sequences": tracks.by_sequence} if len(tracks.by_sequence) > 1 else {})


def run(args: argparse.Namespace) -> int:
    from ..files import write_text

    inputs = read_scoring_inputs(args, [args.detections], [args.json] if args.json else [])
    truth, scorer, (detections,) = inputs.truth, inputs.scorer, inputs.runs
    scores = scorer(detections)
    kind = "visible" if scorer.visible else "full"
    print(f"{truth.name}: {truth}")
    if inputs.result_files[0] != args.detections:
        print(f"Results: {inputs.result_files[0]}")
    print(f"{scorer.protocol} protocol, {kind} boxes, IoU {args.iou:g}, {len(detections):,} images")
    if absent := sum(found is None for found in detections):
        print(f"{absent:,} of them are absent from the results, and count as all missed")
    print(scores)
    metrics = scores.metrics | (_score_tracks(args, inputs) if truth.format == "mot" else {})
    if args.json:
        write_text(args.json, json.dumps(metrics, indent=2) + "\n")
    return 0
