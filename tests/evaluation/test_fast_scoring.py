"""The quick and the lean routes through scoring, against plain ones."""

import gzip
import json
import resource

import numpy as np
import pytest
from helpers import python, write_lines
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from crowdped import CrowdpedError
from crowdped.boxes import area, as_xywh, intersection, overlaps
from crowdped.evaluation import curves, matching
from crowdped.evaluation.protocols import Scorer, match_crowdhuman
from crowdped.formats import odgt
from crowdped.formats.json_lists import json_values
from crowdped.formats.records import ImageDetections, ImageTruth, Truth, as_written, detections_json


def crowd(seed, images=8):
    """On a coarse grid, so that overlaps and scores often tie."""
    rng, truths, detections = np.random.default_rng(seed), [], []

    def some_boxes(most):
        corner = 4.0 * rng.integers(0, 4, (rng.integers(most), 2))
        return np.hstack([corner, corner + 4 * rng.integers(5, 8, corner.shape)])

    for _ in range(images):
        people, found = some_boxes(12), some_boxes(30)
        truths.append(ImageTruth("", "", None, people, None, rng.random(len(people)) < 0.1))
        detections.append(ImageDetections("", found, rng.integers(1, 10, len(found)) / 10))
    return Truth(truths, "coco"), detections


@pytest.mark.parametrize("seed", range(8))
def test_coco_ap_equals_pycocotools(seed):
    truth, detections = crowd(seed)
    wanted = COCO()
    rows = [
        (i, *row)
        for i, each in enumerate(truth.images)
        for row in zip(as_xywh(each.boxes).tolist(), each.ignore, strict=True)
    ]
    wanted.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(detections))],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": number, "image_id": i, "category_id": 1, "bbox": box, "iscrowd": int(is_crowd), "area": 1}
            for number, (i, box, is_crowd) in enumerate(rows, start=1)
        ],
    }
    wanted.createIndex()
    found = [
        {"image_id": i, "category_id": 1, **entry}
        for i, each in enumerate(detections)
        for entry in json.loads(detections_json(each, "bbox", ""))
    ]
    reference = COCOeval(wanted, wanted.loadRes(found), "bbox")
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    ours = Scorer(truth)(detections).metrics
    assert [ours[name] for name in ("COCO_AP", "COCO_AP50", "COCO_AP75")] == pytest.approx(
        100 * reference.stats[:3], abs=1e-9
    )


@pytest.mark.parametrize("seed", range(8))
def test_matching_and_the_curve_equal_plain_loops(seed):
    truth, detections = crowd(seed)
    images, ranked = [*map(match_crowdhuman, truth.images, detections)], []
    for image in images:
        free = list(range(len(image.people)))
        for iou, covered, outcome, value in zip(
            overlaps(image.boxes, image.people), image.covered, image.outcome, image.scores, strict=True
        ):
            best = max((person for person in free if iou[person] > 0.5), key=iou.__getitem__, default=None)
            assert outcome == (best if best is not None else matching.IGNORED if covered else matching.FALSE_POSITIVE)
            free = [person for person in free if person != best]
            ranked += [(value, best is not None)] * bool(best is not None or not covered)
    found = np.cumsum([is_right for _, is_right in sorted(ranked, key=lambda each: -each[0])])
    seen = np.arange(1, len(found) + 1)
    plain = curves.Curve(found / sum(len(each.people) for each in images), found / seen, (seen - found) / len(images))
    ours = curves.Ranking(images).curve()
    assert ours.average_precision() == pytest.approx(plain.average_precision(), abs=1e-12)
    assert all(ours.miss_rate(name) == plain.miss_rate(name) for name in ("crowdhuman", "citypersons"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_overlaps_equal_plain_arithmetic(dtype):
    corners = np.sort(np.random.default_rng(0).uniform(-50, 900, (60, 2, 2)), axis=1).reshape(-1, 4).astype(dtype)
    first, second = corners[:40], corners[25:]
    shared = intersection(first.astype(float)[:, None], second.astype(float))
    own, other = area(first.astype(float))[:, None], area(second.astype(float))
    assert overlaps(first, second) == pytest.approx(shared / (own + other - shared), abs=1e-14)
    assert overlaps(first, second, over_union=False) == pytest.approx(shared / own, abs=1e-14)
    assert overlaps(first[:0], second).shape == (0, 35) and overlaps(np.zeros((1, 4)), np.zeros((1, 4))) == 0


@pytest.mark.parametrize("scale", [0.01, 500, 4e6])
def test_detections_as_written_are_those_read_back(scale, tmp_path):
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.uniform(-scale, scale, (200, 2, 2)) * rng.random((200, 1, 1)) ** 4, axis=1).reshape(-1, 4)
    found = ImageDetections('é "a"', boxes.astype(np.float32), rng.random(200) * min(scale, 1), boxes / 3)
    line = odgt.detection_line(found)
    (tmp_path / "a.odgt").write_text(line)
    read, rounded = odgt.read_results(tmp_path / "a.odgt").images[0], as_written(found)
    assert read.id == found.id and np.allclose(read.boxes, found.boxes, rtol=0, atol=0.011)
    assert all(
        np.array_equal(getattr(read, key), getattr(rounded, key)) for key in ("boxes", "scores", "visible_boxes")
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_list_is_read_in_any_encoding_and_its_damage_is_named(encoding, tmp_path):
    entries = [{"a": {"b": number / 7}, "text": "é},]" * (number % 3)} for number in range(3000)]
    path, text = tmp_path / "a.json", json.dumps(entries, ensure_ascii=False)
    path.write_text(text, encoding)
    assert list(json_values(path, "item")) == entries
    for damaged, cause in ((text[:700], "EOF"), (text + "]", "trailing"), ("[1, NaN]", "NaN"), ("[" * 10**6, "nested")):
        path.write_text(damaged, encoding)
        with pytest.raises(CrowdpedError, match=f"(?s)a.json is cut off, or not JSON.*{cause}"):
            list(json_values(path, "item"))


def test_the_largest_image_is_scored_and_an_oversized_gz_refused_in_1_gb(tmp_path):
    def score_capped(truth, results):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

        return python("-m", "crowdped", "score", "--gt", truth, "--detections", results, preexec_fn=cap)

    people = [[10 * (i % 100), 20 * (i // 100), 9, 19] for i in range(5000)]
    truth = write_lines(
        tmp_path / "gt.odgt", [{"ID": "a", "width": 1000, "height": 1000, "gtboxes": [{"fbox": box} for box in people]}]
    )
    results = write_lines(
        tmp_path / "dt.odgt", [{"ID": "a", "dtboxes": [{"box": box, "score": 0.95} for box in 2 * people]}]
    )
    outcome = score_capped(truth, results)
    assert "JI              50.00" in outcome.stdout, outcome.stderr
    (tmp_path / "big.json.gz").write_bytes(gzip.compress(b"[") + gzip.compress(b"{}, " * 2**21) * 129)
    assert "the limit for JSON" in score_capped(truth, tmp_path / "big.json.gz").stderr
