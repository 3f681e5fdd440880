from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import crowdped, write_lines

from crowdped.evaluation.protocols import Scorer
from crowdped.formats.records import ImageDetections, ImageTruth, Truth
from crowdped.report.analysis import FALSE_POSITIVE_KINDS, Run, false_positive_kinds, paired_bootstrap
from crowdped.report.page import run_names


def test_false_positive_kinds():
    people = np.array([[0.0, 0, 10, 40], [10, 0, 20, 40]])
    wrong = np.array([[0.0, 0, 10, 36], [0, 25, 10, 65], [5, 0, 15, 40], [50, 0, 60, 40]])
    assert [FALSE_POSITIVE_KINDS[kind] for kind in false_positive_kinds(wrong, people, 0.5)] == list(
        FALSE_POSITIVE_KINDS
    )
    assert false_positive_kinds(wrong, people[:0], 0.5).tolist() == [3] * 4


def run_finding(images, which):
    full = np.array([[0.0, 0, 20, 100], [10, 0, 30, 100], [60, 0, 80, 40]])
    visible = np.array([full[0], [20, 0, 30, 100], full[2]])
    truth = Truth([ImageTruth("", "", None, full, visible, np.zeros(3, bool))] * images, "odgt")
    rng = np.random.default_rng(0)
    found = [ImageDetections("", full[which(i)], 0.9 + rng.random(3)[which(i)] / 10) for i in range(images)]
    return truth, Run.of("", found, Scorer(truth))


def test_recall_by_trait():
    truth, run = run_finding(2, lambda image: [0, 2] if image else [0])
    by = {
        trait: [each.tolist() for each in run.recall_by(truth, trait)] for trait in ("visibility", "height", "crowding")
    }
    assert by["visibility"] == [[0, 0, 0, 0, 3], [0, 0, 2, 0, 4]]
    assert by["height"] == [[1, 0, 2, 0, 0], [2, 0, 4, 0, 0]]
    assert by["crowding"] == [[1, 0, 2, 0, 0], [2, 0, 4, 0, 0]]
    assert run.worst_images(1) == [(0, 2, 0)]


def test_the_bootstrap_is_paired_and_matches_the_binomial_interval():
    base, better = (run_finding(400, which)[1].ranking for which in (lambda i: [0], lambda i: [0, 1][: 1 + i % 2]))
    assert [
        (each.low, each.high, each.is_clear) for each in paired_bootstrap([better], [better], "crowdhuman", 50)
    ] == [(0, 0, False)] * 2
    # Half the images gain one person in three.
    ap, mr = paired_bootstrap([base], [better], "crowdhuman", 1000)
    margin = 100 / 3 * 1.96 * (0.25 / 400) ** 0.5
    assert (ap.value, mr.value) == pytest.approx((100 / 6, -100 / 6))
    assert (ap.low, ap.high) == pytest.approx((100 / 6 - margin, 100 / 6 + margin), abs=0.25) and mr.is_clear


def test_runs_are_named_by_what_differs():
    paths = [Path(f"/out/{name}/inference/val/detections.odgt") for name in ("v2f", "gbs")]
    assert (run_names(paths), run_names(paths[:1])) == (["v2f", "gbs"], ["detections.odgt"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained(trained, data, tmp_path):
    results = [trained(name) / "inference/annotation_val/detections.odgt" for name in ("v2f", "gbs")]
    options = ["--output", tmp_path / "r.html", "--worst", 2, "--resamples", 20]
    assert crowdped("report", "--gt", data / "annotation_val.odgt", "--detections", *results, *options) == 0
    page = Page(tmp_path / "r.html")
    assert [source.split(";")[0] for source in page.sources] == ["data:image/svg+xml"] * 2 + ["data:image/jpeg"] * 4
    assert "95% interval" in page.text and "not found" not in page.text


def test_names_stay_text_and_empty_results_are_reported(tmp_path):
    name = '"><script>x</script>{{ 7 * 7 }}'
    truth = write_lines(tmp_path / "gt.odgt", [{"ID": name, "gtboxes": [{"fbox": [1, 1, 9, 20]}]}])
    results = write_lines(tmp_path / "<b>$a$.odgt", [])
    assert crowdped("report", "--gt", truth, "--detections", results, "--output", tmp_path / "r.html") == 0
    page = Page(tmp_path / "r.html")
    assert name in page.text and results.name in page.text and not page.tags & {"script", "b"}
