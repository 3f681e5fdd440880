"""Make training data from COCO photos. A FEN adds every full box, and a teacher the people whom COCO leaves out."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crowdped import Detector
from crowdped.arrays import Flags, Floats
from crowdped.boxes import area, as_xywh, most_covered, overlaps
from crowdped.data.catalog import load_dataset, record_truth
from crowdped.files import write_text
from crowdped.formats.odgt import read_results
from crowdped.formats.records import ImageDetections
from crowdped.synthetic.crowds import annotation_file

_SURE, _LIKELY, _POSSIBLE = 0.8, 0.55, 0.3  # the teacher's scores
_SMALL = 0.12  # of the photo's shorter side: labellers seldom miss anyone taller
_SAME = 0.35  # the IoU with a labelled person
_INSIDE, _LEAST_PART = 0.7, 0.08  # a box this far inside someone's is a part of them, unless it is under this share


def missing_people(people: Floats, found: Floats, scores: Floats, small: float) -> tuple[Floats, Floats]:
    """The teacher's boxes that are nobody in the labels, and their scores."""
    added, rows = people, list[int]()
    for row, (box, score) in enumerate(zip(found[:, None], scores, strict=True)):
        is_part = (overlaps(box, added, over_union=False) > _INSIDE) & (area(box) > _LEAST_PART * area(added))
        is_group = overlaps(added, box, over_union=False).T > _INSIDE
        is_known = ((overlaps(box, added) > _SAME) | is_part | is_group).any()
        if not is_known and score > (_POSSIBLE if box[0, 3] - box[0, 1] < small else _LIKELY):
            added, rows = np.vstack([added, box]), [*rows, row]
    return found[rows], scores[rows]


def mended(visible: Floats, ignore: Flags, teacher: ImageDetections) -> tuple[Floats, Flags]:
    """The labels, and after them the teacher's additions: people where it is sure, and else ignore regions."""
    assert teacher.visible_boxes is not None and teacher.size is not None
    small = _SMALL * min(teacher.size)
    # A large box in which it finds nobody is mostly a crowd that has lost its flag.
    unseen = overlaps(visible, teacher.visible_boxes).max(axis=1, initial=0) < _SAME
    ignore = ignore | (unseen & (area(visible) > (2 * small) ** 2))
    boxes, scores = missing_people(visible[~ignore], teacher.visible_boxes, teacher.scores, small)
    in_a_crowd = most_covered(boxes, visible[ignore]) > _INSIDE
    return np.vstack([visible, boxes]), np.append(ignore, scores < np.where(in_a_crowd, _LIKELY, _SURE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("photos", nargs="+", metavar="COCO_JSON")
    add("--unlabelled", type=Path, nargs="+", default=[], metavar="PHOTO", help="that the teacher alone labels")
    add("--empty", type=Path, nargs="+", default=[], metavar="PHOTO", help="known to show nobody")
    add("--found", type=Path, metavar="ODGT", help="what the teacher found in the photos, by `crowdped predict`")
    add("--fen", default="pretrained/fen", metavar="MODEL", help="that completes the boxes")
    add("--split", required=True, help="a name for this part")
    add("--output", type=Path, default=Path("datasets/pretrained"), metavar="DIR")
    args = parser.parse_args()

    fen = Detector.load(args.fen)
    teacher = {Path(each.file_name or "").name: each for each in read_results(args.found).images} if args.found else {}
    truths = [record_truth(record) for name in args.photos for record in load_dataset(name).records]
    sources = [(Path(each.file_name), each.boxes, each.ignore) for each in truths]
    sources += [(path, np.zeros((0, 4)), np.zeros(0, bool)) for path in (*args.unlabelled, *args.empty)]
    (args.output / "Images").mkdir(parents=True, exist_ok=True)
    lines, new_people, new_regions, of_nobody = [], 0, 0, 0
    for path, visible, ignore in tqdm(sources, desc="Labelling", unit="image", disable=None):
        labelled = len(visible)
        if args.found and path not in args.empty:
            visible, ignore = mended(visible, ignore, teacher[path.name])
        new_people, new_regions = new_people + (~ignore[labelled:]).sum(), new_regions + ignore[labelled:].sum()
        full, of_nobody = visible.copy(), of_nobody + (not len(visible))
        estimated = fen.complete(path, visible[~ignore]).boxes
        full[~ignore, :2] = np.minimum(estimated[:, :2], visible[~ignore, :2])
        full[~ignore, 2:] = np.maximum(estimated[:, 2:], visible[~ignore, 2:])
        rows = zip(as_xywh(full).round(1).tolist(), as_xywh(visible).round(1).tolist(), ignore, strict=True)
        entries = [{"tag": "person", "fbox": f, "vbox": v, "extra": {"ignore": int(i)}} for f, v, i in rows]
        lines.append(json.dumps({"ID": f"{args.split}_{path.stem}", "gtboxes": entries}) + "\n")
        shutil.copyfile(path, args.output / "Images" / f"{args.split}_{path.name}")
    write_text(annotation_file(args.output, args.split), "".join(lines))
    print(f"Added {new_people:,} people and {new_regions:,} ignore regions. {of_nobody:,} photos show nobody.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
