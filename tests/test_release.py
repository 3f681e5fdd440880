"""What release 0.1.0 stored still opens. fixtures/make_release.py says how the files were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, crowdped, read_lines, same_weights, saved_weights, words

from crowdped import Detector, get_config, load_config
from crowdped.solver import build_optimizer

RUNS = ["best", "gbs", "lazy_v2f", "lazy_gbs"]


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/fixtures/release_0.1.0.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", [*RUNS, "best.safetensors", "best.onnx", "lazy_v2f.safetensors"])
def test_a_stored_model_gives_the_same_detections(model):
    people = Detector.load(model, score_threshold=0, fp32=True)("data/Images/train_000000.jpg")
    for name, expected in json.loads(Path("found.json").read_text())[model].items():
        np.testing.assert_allclose(getattr(people, name), expected, rtol=1e-4, atol=1e-3 if "boxes" in name else 0)


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_resumes_from_its_saved_config(run):
    before = saved_weights(Path(run, "model_final.pth"))
    longer = ["train.max_iter=11"] if "lazy" in run else ["SOLVER.MAX_ITER", 11]
    assert crowdped("train", "--config-file", f"{run}/config.yaml", "--resume", *longer) == 0
    assert "steps 10 to 11" in Path(run, "log.txt").read_text()
    assert not same_weights(before, saved_weights(Path(run, "model_final.pth")))


@pytest.mark.parametrize("run", ["gbs", "lazy_v2f"])
def test_a_stored_run_is_evaluated_under_its_own_settings_and_keeps_its_results(run):
    results, truth = Path(run, "inference/annotation_train"), "data/annotation_train.odgt"
    before = {path: path.read_bytes() for path in results.iterdir()}
    arguments = ["mini/gbs", "--eval-only", "OUTPUT_DIR", run, "DATASETS.TEST", truth]
    if "lazy" in run:
        arguments = ["lazy/v2f_R50", "--eval-only", f"train.output_dir={run}", f"dataloader.test.datasets={truth}"]
    assert crowdped("train", "--config-file", *arguments) == 0
    assert before == {path: path.read_bytes() for path in results.iterdir()}
    (again,) = Path(run).glob("inference/annotation_train-*")
    scores = [[box["score"] for box in read_lines(each / "detections.odgt")[0]["dtboxes"]] for each in (results, again)]
    assert scores[0] and scores[1] == pytest.approx(scores[0], abs=1e-4)


def test_a_stored_run_resumes_under_its_shipped_config_whatever_that_has_become():
    saved = load_config("gbs/config.yaml")
    own = {"OUTPUT_DIR": "gbs", "SOLVER.IMS_PER_BATCH": 2, "DATASETS.TEST": saved.DATASETS.TEST}
    for steps in (11, 12):
        assert crowdped("train", "--config-file", "mini/gbs", "--resume", *words(own | {"SOLVER.MAX_ITER": steps})) == 0
    assert load_config("gbs/config.yaml").MODEL.ONE_TO_ONE.NUM_CONVS == saved.MODEL.ONE_TO_ONE.NUM_CONVS == 1


def test_a_copy_of_the_releases_lazy_config_still_imports_the_solver():
    Path("mine.py").write_text("from crowdped.engine.solver import build_optimizer\nnode = {'call': build_optimizer}")
    assert get_config("mine.py").node.call is build_optimizer
