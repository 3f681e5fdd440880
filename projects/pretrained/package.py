"""Write a run as a ready model: in 16 bits, and with a threshold chosen on real photos."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from crowdped import Detector
from crowdped.config.trained import read_model
from crowdped.data.catalog import load_dataset
from crowdped.evaluation.protocols import Scorer
from crowdped.export.tensor_file import export_safetensors
from crowdped.formats.records import ImageDetections


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="of a config in configs/pretrained")
    parser.add_argument("photos", metavar="COCO_JSON", help="that it was not trained on")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--threshold", type=float, help="default: the one that counts these photos rightly")
    args = parser.parse_args()

    model, card = read_model(args.run)
    export_safetensors(model.half(), card, args.output)
    detector, dataset = Detector.load(args.output, score_threshold=0), load_dataset(args.photos, boxes="visible")
    truth, found = dataset.truth, []
    for image, record in zip(truth.images, dataset.records, strict=True):
        people = detector(record["file_name"])
        found.append(ImageDetections(image.id, people.boxes, people.scores, people.visible_boxes, people.size))

    scored = Scorer(truth, visible=True)(found)
    scores, threshold = scored.metrics, args.threshold or scored.counting_threshold
    export_safetensors(model, replace(card, scores=scores, score_threshold=threshold), args.output)
    print(f"{args.output}: threshold {threshold}, visible boxes {scores}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
