import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from helpers import crowdped, python
from PIL import Image

from crowdped import Detector
from crowdped.config.trained import read_model
from crowdped.export.tensor_file import export_safetensors
from crowdped.synthetic.figures import write_crowds


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    write_crowds(root, "val", count=12, size=(256, 192), max_people=16)
    return root / "Images"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A trained model at a small size. It is less sure of drawn figures than of people."""
    model, card = read_model("pretrained/fast")
    path = tmp_path_factory.mktemp("original") / "small.safetensors"
    export_safetensors(model, replace(card, min_size=192, score_threshold=0.25), path)
    return path


def test_a_good_export_stays_close_claims_no_scores_and_runs_without_torch(original, pictures, tmp_path):
    path, photo = tmp_path / "m.onnx", pictures / "val_000001.jpg"
    assert crowdped("export", original, "--output", path, "--int8", pictures, "--calibration-size", 6) == 0
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    before, after = Detector.load(original), Detector.load(path)
    assert before.card.scores and not after.card.scores and after.score_threshold == 0.25
    code = (
        "import sys, crowdped.cli as c; assert c.main(sys.argv[1:]) == 0; "
        "assert not {'torch', 'detectron2'} & set(sys.modules)"
    )
    result = python("-c", code, "predict", path, photo, "--output", tmp_path / "found")
    assert result.returncode == 0, result.stderr
    scores = [each["score"] for each in json.loads((tmp_path / "found/detections.odgt").read_text())["dtboxes"]]
    assert scores[:5] == pytest.approx(before(photo, 0).scores[:5], abs=0.15)


@pytest.mark.parametrize("contrast, message", [(0, "finds only 0 people"), (0.1, "agrees with the original to AP")])
def test_calibrating_on_blank_or_foggy_pictures_is_refused(contrast, message, original, pictures, tmp_path, capsys):
    for path in pictures.iterdir():
        foggy = 118 + contrast * (np.asarray(Image.open(path)) - 118.0)
        Image.fromarray(foggy.astype(np.uint8)).save(tmp_path / f"{path.stem}.png")
    assert (
        crowdped("export", original, "--output", tmp_path / "m.onnx", "--int8", tmp_path, "--calibration-size", 6) == 1
    )
    assert message in capsys.readouterr().err and not (tmp_path / "m.onnx").exists()
