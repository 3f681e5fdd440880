import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, crowdped, needs_shared, python, write_lines

from crowdped.evaluation.curves import Curve, Ranking
from crowdped.evaluation.matching import FALSE_POSITIVE, IGNORED
from crowdped.evaluation.protocols import SUBSETS, Scorer, match_citypersons, match_crowdhuman
from crowdped.formats.records import ImageDetections, ImageTruth, Truth

A, B, FAR = [0, 0, 10, 20], [50, 0, 60, 20], [80, 80, 90, 100]


def truth_of(full, ignore=None, visible=None, size=(100, 100)):
    full = np.array(full, float).reshape(-1, 4)
    visible = full if visible is None else np.array(visible, float)
    return ImageTruth("", "", size, full, visible, np.array(ignore or [0] * len(full), bool))


def found(boxes, scores, visible=None):
    return ImageDetections("", np.array(boxes, float).reshape(-1, 4), np.array(scores, float), visible)


def score(truth, detections):
    return Scorer(truth)(detections)


def outcome(image, detections, protocol="crowdhuman", visible=False, iou=0.5, subset="reasonable"):
    if protocol == "crowdhuman":
        return match_crowdhuman(image, detections, visible, iou).outcome.tolist()
    return match_citypersons(image, detections, visible, iou, SUBSETS[subset]).outcome.tolist()


def random_case(seed, images=12, most=6):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for _ in range(images):
        corner = rng.uniform(5, 30, (rng.integers(1, most), 2))
        people = np.hstack([corner, corner + rng.uniform(20, 35, corner.shape)])
        guesses = people[rng.integers(len(people), size=rng.integers(most))]
        truths.append(truth_of(people, [False, *(rng.random(len(people) - 1) < 0.25)]))
        detections.append(found(guesses + rng.uniform(-5, 5, guesses.shape), rng.random(len(guesses))))
    return Truth(truths, "odgt"), detections


def test_metrics_worked_out_by_hand():
    # Right, wrong, right: recall ½ ½ 1, precision 1 ½ ⅔, FPPI 0 1 1.
    scores = score(Truth([truth_of([A, B])], "odgt"), [found([A, FAR, B], [0.95, 0.65, 0.35])])
    expected = {"AP": 100 * 0.5 * (1 / 2 + 2 / 3) / 2, "MR": 50, "JI": 200 / 3, "Recall": 100, "RecallAtJI": 100}
    assert scores.metrics == pytest.approx(expected)
    assert scores.score_threshold == 0


def test_the_counting_threshold_lets_as_many_through_as_there_are_people():
    truth = Truth([truth_of([A, B, FAR], ignore=[0, 0, 1])], "odgt")
    # The one in the ignore region does not count, and the duplicate makes up for B.
    assert score(truth, [found([FAR, A, A, B], [0.9, 0.8, 0.6, 0.2])]).counting_threshold == 0.4
    assert score(truth, [found([A], [0.8])]).counting_threshold is None


def test_each_protocol_takes_its_own_point_of_the_curve():
    curve = Curve(np.array([0.2, 0.6, 0.9]), np.ones(3), np.array([0.05, 0.5, 2.0]))
    assert curve.miss_rate("crowdhuman") == pytest.approx((0.8**3 * 0.4**4 * 0.1**2) ** (1 / 9))
    assert curve.miss_rate("citypersons") == pytest.approx((1**3 * 0.8**4 * 0.4**2) ** (1 / 9))


def test_duplicates_are_false_and_ignore_regions_swallow_any_number():
    image = truth_of([A, [70, 70, 100, 100]], ignore=[0, 1])
    assert outcome(image, found([A, A, FAR, FAR], [4, 3, 2, 1])) == [0, FALSE_POSITIVE, IGNORED, IGNORED]


def test_exactly_half_matches_only_on_citypersons():
    image, half = truth_of([[0, 0, 30, 100]]), found([[0, 0, 30, 50]], [1])
    assert (outcome(image, half), outcome(image, half, "citypersons")) == ([FALSE_POSITIVE], [0])
    assert outcome(image, half, iou=0.4) == [0]


def test_only_crowdhuman_clips():
    image, inside = truth_of([[0, 40, 30, 200]]), found([[0, 40, 30, 100]], [1])
    assert (outcome(image, inside), outcome(image, inside, "citypersons")) == ([0], [FALSE_POSITIVE])


def test_visible_boxes_are_scored_on_request():
    image, detections = truth_of([A], visible=[[0, 0, 10, 5]]), found([FAR], [1], np.array([[0.0, 0, 10, 5]]))
    assert (outcome(image, detections), outcome(image, detections, visible=True)) == ([FALSE_POSITIVE], [0])


def test_citypersons_subset_bounds_are_included():
    full = [[0, 0, 20, 50], [0, 0, 20, 49], [0, 0, 20, 100], [0, 0, 20, 100], [0, 0, 20, 75]]
    image = truth_of(full, visible=[full[0], full[1], [0, 0, 20, 65], [0, 0, 20, 20], full[4]])
    members = {
        name: match_citypersons(image, None, False, 0.5, SUBSETS[name]).person_rows.tolist()
        for name in ("reasonable", "small", "heavy", "all")
    }
    assert members == {"reasonable": [0, 2, 4], "small": [0, 4], "heavy": [2, 3], "all": [0, 1, 2, 3, 4]}


def _overlap(a, b, union=True):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    first, second = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return shared / (first + second - shared if union else first)


def _jaccard_by_brute_force(image, detections, threshold):
    people, regions = image.boxes[~image.ignore], image.boxes[image.ignore]
    kept = detections.boxes[detections.scores > threshold]
    options = [[None, *(j for j, person in enumerate(people) if _overlap(box, person) > 0.5)] for box in kept]
    matchings = ({i: j for i, j in enumerate(choice) if j is not None} for choice in itertools.product(*options))
    valid = (pairs for pairs in matchings if len(set(pairs.values())) == len(pairs))
    best = max(valid, key=lambda pairs: sum(_overlap(kept[i], people[j]) for i, j in pairs.items()))

    def counted(boxes, matched):
        return sum(i in matched or all(_overlap(b, r, False) <= 0.5 for r in regions) for i, b in enumerate(boxes))

    union = counted(kept, best) + counted(people, best.values()) - len(best)
    return len(best) / union if union else None


@pytest.mark.parametrize("seed", range(10))
def test_jaccard_equals_brute_force(seed):
    truth, detections = random_case(seed)
    means = []
    for threshold in np.arange(10) / 10:
        each = [_jaccard_by_brute_force(*pair, threshold) for pair in zip(truth.images, detections, strict=True)]
        means.append(np.mean([value for value in each if value is not None]))
    assert score(truth, detections).metrics["JI"] == pytest.approx(100 * max(means))


@pytest.mark.parametrize("seed", range(10))
def test_image_order_and_the_scale_of_scores_do_not_matter(seed):
    truth, detections = random_case(seed, images=30)
    expected, order = score(truth, detections).metrics, np.random.default_rng(seed).permutation(30)
    shuffled = score(Truth([truth.images[i] for i in order], "odgt"), [detections[i] for i in order]).metrics
    assert shuffled == pytest.approx(expected)
    halved = score(truth, [replace(each, scores=each.scores / 2) for each in detections]).metrics
    assert (halved["AP"], halved["MR"]) == (expected["AP"], expected["MR"])


def test_a_bootstrap_sample_equals_a_data_set_with_repeated_images():
    truth, detections = random_case(0)
    images, repeats = [*map(match_crowdhuman, truth.images, detections)], np.array([2, 0, 1, 3] * 3)
    repeated = Ranking([image for image, times in zip(images, repeats, strict=True) for _ in range(times)]).curve()
    weighted = Ranking(images).curve(repeats)
    assert np.array_equal(weighted.recall, repeated.recall) and np.array_equal(weighted.fppi, repeated.fppi)


def test_coco_ap_has_no_cap_of_100():
    people = [[12 * i, 0, 12 * i + 10, 20] for i in range(300)]
    result = score(Truth([truth_of(people, size=None)], "coco"), [found(people, np.linspace(1, 0.5, 300))]).metrics
    assert [result[name] for name in ("COCO_AP", "COCO_AP50", "COCO_AP75")] == pytest.approx([100] * 3)


@pytest.fixture
def scored(tmp_path):
    truth = write_lines(tmp_path / "gt.odgt", [{"ID": name, "gtboxes": [{"fbox": [1, 1, 9, 20]}]} for name in "ab"])

    def run(names, *options, size=(("width", 50), ("height", 50))):
        hit = [{"box": [1, 1, 9, 20], "score": 0.9}]
        results = write_lines(tmp_path / "dt.odgt", [{"ID": name, "dtboxes": hit, **dict(size)} for name in names])
        status = crowdped("score", "--gt", truth, "--detections", results, "--json", tmp_path / "out.json", *options)
        return status or json.loads((tmp_path / "out.json").read_text())

    return run


def test_empty_perfect_and_partial_results(scored, capsys):
    assert scored("") == {"AP": 0, "MR": 100, "JI": 0, "Recall": 0, "RecallAtJI": 0}
    assert scored("ab")["MR"] == 0
    capsys.readouterr()
    assert scored("a")["Recall"] == 50
    assert "1 of them are absent" in capsys.readouterr().out


def test_unknown_ids_are_refused(scored, capsys):
    assert scored("az") == 1
    assert "not in the truth: 'z'" in capsys.readouterr().err


def test_results_with_no_image_size_are_not_scored_unclipped_in_silence(scored, capsys):
    assert scored("ab", size=()) == 1
    assert "--no-clip" in capsys.readouterr().err
    assert scored("ab", "--no-clip", size=())["Recall"] == 100


def test_the_json_option_never_overwrites_an_input(scored, tmp_path):
    assert scored("ab", "--json", tmp_path / "gt.odgt") == 1
    assert "gtboxes" in (tmp_path / "gt.odgt").read_text()


def test_scoring_and_help_need_no_torch(scored, tmp_path):
    scored("ab")
    code = "import sys, crowdped.cli as c; assert c.main(sys.argv[1:]) == 0; assert 'torch' not in sys.modules"
    result = python("-c", code, "score", "--gt", tmp_path / "gt.odgt", "--detections", tmp_path / "dt.odgt")
    assert result.returncode == 0, result.stderr
    result = python("-X", "importtime", "-m", "crowdped", "--help")
    assert "predict" in result.stdout and "numpy" not in result.stderr


MGAN = {"MR_reasonable": 11.4089, "MR_small": 15.5828, "MR_heavy": 51.5626, "MR_all": 41.7703}
CROWDDET = {"AP": 69.5471, "MR": 46.9070, "Recall": 79.7276, "JI": 57.6183, "RecallAtJI": 61.2924}


@needs_shared
@pytest.mark.parametrize(
    ("truth", "results", "expected"),
    [
        ("crowdhuman/parity_gt.odgt", "crowdhuman/parity_detections.odgt.gz", CROWDDET),
        ("citypersons/anno_val.mat", "citypersons/mgan_val_detections.json.gz", MGAN),
        ("citypersons/val_gt.json", "citypersons/mgan_val_detections.json.gz", MGAN),
    ],
)
def test_agrees_with_the_official_evaluators(truth, results, expected, tmp_path):
    assert crowdped("score", "--gt", SHARED / truth, "--detections", SHARED / results, "--json", tmp_path / "s") == 0
    scores = json.loads((tmp_path / "s").read_text())
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
