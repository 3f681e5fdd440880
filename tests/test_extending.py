"""Runs the files of docs/extending.md as they stand there, from a folder outside the checkout."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model
from helpers import (
    NARROW_LAZY_V2F,
    ROOT,
    crowdped,
    extended_by,
    read_lines,
    saved_weights,
    tiny_for,
    train_arguments,
    words,
    write_lines,
)

from crowdped import CrowdpedError, load_config
from crowdped.config import load_experiment
from crowdped.config.trained import read_model
from crowdped.data.catalog import register_dataset
from crowdped.weights.starting import load_weights

PAGE = (ROOT / "docs/extending.md").read_text()


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    for text, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_the_head_box_example_trains_on_two_ranks_exports_and_predicts(data, capsys):
    records = read_lines(data / "annotation_val.odgt")
    for person in (person for record in records for person in record["gtboxes"]):
        x, y, width, height = person["fbox"]
        person["hbox"] = [x + width / 4, y, width / 2, height / 6]
    truth = write_lines(data / "heads.odgt", records)
    Path("photos").mkdir()
    shutil.copy(data / "Images/val_000000.jpg", "photos/street.jpg")
    small = tiny_for("mini/v2f") | {"DATASETS.TRAIN": truth, "DATASETS.TEST": truth, "SOLVER.MAX_ITER": 30}
    train, export, predict = (shlex.split(line)[1:] for line in re.findall(r"^crowdped .*", PAGE, re.MULTILINE))

    assert crowdped(*train, *words(small | {"SOLVER.BASE_LR": 0.02})) == 0
    metrics = read_lines(Path("output/head_boxes/metrics.json"))[-1]
    assert metrics["loss_head"] > 0 and "bbox/AP" in metrics
    assert metrics["head_weight_norm"] > 0.1 and 0 < metrics["heads/height"] < 1  # the norm starts at 0.01
    scores = json.loads(Path("output/head_boxes/inference/heads/scores.json").read_text())
    assert scores["heads"]["height"] == pytest.approx(metrics["heads/height"])
    assert crowdped(*export) == 0 and crowdped(*predict) == 0
    assert crowdped(export[0], *export[3:]) == 1 and "--import" in capsys.readouterr().err
    with extended_by([]):
        used = runpy.run_path("use.py")
    assert len(used["people"]) and used["heads"].shape == used["people"].boxes.shape


def test_a_trainers_own_model_is_built_by_it_again(data, tmp_path):
    Path("halved.py").write_text(
        "import crowdped\n"
        "class Halving(crowdped.Trainer):\n"
        "    @classmethod\n"
        "    def build_model(cls, cfg):\n"
        "        model = super().build_model(cfg)\n"
        "        model.max_detections //= 2\n"
        "        return model\n"
    )
    overrides = {"SOLVER.MAX_ITER": 1, "DATASETS.TEST": "()"}
    assert crowdped(*train_arguments("mini/gbs", data, "run", overrides, ["--import", tmp_path / "halved.py"])) == 0
    with pytest.raises(CrowdpedError, match="Halving with --import"):
        read_model("run")
    with extended_by(["halved"]):
        assert read_model("run")[0].max_detections == 500


def test_a_missing_module_is_one_clear_error(capsys):
    Path("json.py").touch()
    for name, message in (("nothing.py", "no such file or module"), ("json.py", "Rename the file")):
        assert crowdped("train", "--import", name, "--config-file", "mini/v2f") == 1
        assert message in capsys.readouterr().err


def test_an_outside_lazy_config_takes_detectron2s_optimiser_schedule_and_hook(data):

    Path("mine.py").write_text(Path("mine.py").read_text() + NARROW_LAZY_V2F)
    paths = [f"dataloader.{split}.datasets={data}/annotation_val.odgt" for split in ("train", "test")]
    assert crowdped("train", "--config-file", "mine.py", *paths, "train.max_iter=9", "train.log_period=1") == 0
    rates = [line["lr"] for line in read_lines(Path("output/mine/metrics.json")) if "lr" in line]
    assert rates == pytest.approx([0.02e-3, *[0.02] * 5, 0.002, 0.002, 0.0002])  # 1x decays at 6/9 and 8/9
    assert saved_weights("output/mine/best_by_ap.pth").keys() == read_model("output/mine")[0].state_dict().keys()
    assert load_experiment("output/mine/config.yaml").settings.lr == 0.02


def test_our_config_trains_under_the_default_trainer_and_its_checkpoint_loads_with_it(data, tmp_path):
    register_dataset(tmp_path.name, str(data / "annotation_val.odgt"))
    settings = {"DATASETS.TRAIN": tmp_path.name, "DATASETS.TEST": tmp_path.name, "OUTPUT_DIR": tmp_path}
    cfg = runpy.run_path("plain_trainer.py")["train"](*words(tiny_for("mini/v2f") | settings))
    assert "bbox/AP" in read_lines(tmp_path / "metrics.json")[-1]
    Path("saved.yaml").write_text(cfg.dump())  # as Detectron2's default_setup saves it
    with pytest.raises(CrowdpedError, match="--config-file"):
        read_model("model_final.pth")
    for config in ("saved.yaml", cfg):
        model, card = read_model("model_final.pth", config)
        assert card.min_size == 96 and card.model["yaml"]["MODEL.META_ARCHITECTURE"] == "V2FNet"
        assert torch.equal(model.fen.bbox_pred.weight, saved_weights("model_final.pth")["fen.bbox_pred.weight"])


@pytest.mark.parametrize("overrides", [[], ["MODEL.TIMM.NAME", "resnet18.tv_in1k"]])
def test_detectron2s_checkpointer_takes_timm_weights(overrides, tmp_path, monkeypatch):
    monkeypatch.setenv("FVCORE_CACHE", str(tmp_path))
    cfg = load_config("mini/gbs", ["MODEL.DEVICE", "cpu", *overrides])
    theirs, ours = build_model(cfg), build_model(cfg)
    DetectionCheckpointer(theirs).load(cfg.MODEL.WEIGHTS)
    load_weights(ours, cfg.MODEL.WEIGHTS, "RGB")
    torch.testing.assert_close(theirs.backbone.bottom_up.state_dict(), ours.backbone.bottom_up.state_dict())
