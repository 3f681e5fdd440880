"""What release 0.1.0 stored still opens. fixtures/make_release.py says how the files were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, crowdped, same_weights, saved_weights

from crowdped import Detector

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
