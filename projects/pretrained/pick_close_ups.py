"""List the photos in which someone fills much of the frame. Mosaics seldom show anyone that large."""

import argparse
import json
import sys
from pathlib import Path

from crowdped.files import write_text
from crowdped.media.images import read_size

_LEAST_SHARE = 0.6  # of the photo's longer side


def is_close_up(line: str, images: Path) -> bool:
    record = json.loads(line)
    longest = max((max(each["vbox"][2:]) for each in record["gtboxes"] if not each["extra"]["ignore"]), default=0)
    return longest > _LEAST_SHARE * max(read_size(images / f"{record['ID']}.jpg"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", type=Path, nargs="+", metavar="ODGT", help="that label_photos.py wrote")
    parser.add_argument("--output", type=Path, required=True, metavar="ODGT", help="in the same folder")
    args = parser.parse_args()
    lines = [line for split in args.splits for line in split.read_text().splitlines(keepends=True)]
    chosen = [line for line in lines if is_close_up(line, args.output.parent / "Images")]
    write_text(args.output, "".join(chosen))
    print(f"{len(chosen):,} of {len(lines):,} photos are close-ups.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
