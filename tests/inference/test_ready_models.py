import json
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from detectron2.structures import Boxes
from helpers import crowdped, sample, words
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.torch import load_file
from torchvision.ops import box_iou

from crowdped import CrowdpedError, Detector
from crowdped.backbone.hub import DETR, load_hub_detector
from crowdped.config import load_experiment
from crowdped.shipped import READY_MODELS, ready_model
from crowdped.synthetic.crowds import Scene
from crowdped.synthetic.figures import draw_figure, draw_street
from v2f.crop_fen import decode, encode, windows


@cache
def ready(name):
    return Detector.load(name, device="cpu", size=None if name == "pretrained/fast" else 320)


@pytest.fixture(scope="module")
def scene():
    """A figure in full view, and one behind a wall from the waist down: the picture, and both boxes of each."""
    rng = np.random.default_rng(3)
    drawn = Scene(draw_street((480, 320), rng))
    drawn.add_person(draw_figure(220, rng), (70, 70))
    drawn.add_person(draw_figure(220, rng), (300, 60))
    drawn.add_thing(np.full((150, 200, 4), (120, 90, 60, 255), np.uint8), (250, 170))
    pixels, labels = drawn.labelled()
    full, visible = (np.array([each[kind] for each in labels], float) for kind in ("fbox", "vbox"))
    for boxes in (full, visible):
        boxes[:, 2:] += boxes[:, :2]
    return pixels, full, visible


@pytest.fixture(scope="module")
def portrait():
    """The photo that comes with Matplotlib."""
    return np.asarray(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((256, 300)))


def iou(a, b):
    return box_iou(torch.tensor(a).float(), torch.tensor(b).float()).numpy()


@pytest.mark.parametrize("name", READY_MODELS)
def test_complete_leaves_the_seen_alone_and_extends_the_hidden(name, scene):
    detector, (pixels, full, visible) = ready(name), scene
    people = detector.complete(pixels, torch.tensor(visible), scores=[0.2, 0.7])
    assert people.scores.tolist() == pytest.approx([0.2, 0.7]) and np.array_equal(people.visible_boxes, visible)
    assert iou(visible, full)[1, 1] < 0.52 and (iou(people.boxes, full).diagonal() > [0.85, 0.65]).all()
    assert detector.complete(pixels, []).boxes.shape == (0, 4)
    twice = detector.complete(np.repeat(np.repeat(pixels, 6, 0), 6, 1), 6 * visible)  # past the FEN's largest image
    assert (iou(twice.boxes / 6, people.boxes).diagonal() > 0.85).all()


@pytest.mark.parametrize("name", READY_MODELS)
def test_a_portrait_has_one_person_who_goes_on_below_the_frame(name, portrait):
    detector = ready(name)
    people = detector(portrait)
    assert len(people) == 1 and iou(people.visible_boxes, [[0, 12, 256, 300]]) > 0.7 and people.boxes[0, 3] > 400
    assert len(detector(draw_street((480, 320), np.random.default_rng(0)))) == 0


def test_accurate_boxes_the_whole_of_someone_who_fills_the_picture_at_its_own_size(portrait):
    people = Detector.load("pretrained/accurate", device="cpu")(portrait)
    assert len(people) == 1 and iou(people.visible_boxes, [[0, 12, 256, 300]]) > 0.85


@pytest.mark.parametrize(
    "boxes, scores",
    [
        ([[50, 50, 20, 80]], None),
        ([[0.1, 0.1, 0.5, 0.9]], None),
        ([[1, 2, 3]], None),
        ([[9, 9, np.nan, 20]], None),
        ([[9, 9, 20, 20]], [0.1, 0.2]),
        ([[900, 9, 920, 20]], None),
        ("boxes", None),
    ],
)
def test_complete_refuses_what_are_not_corners_in_pixels(boxes, scores, scene):
    with pytest.raises(CrowdpedError):
        ready("pretrained/fast").complete(scene[0], boxes, scores)


def test_the_files_are_small_and_of_their_recipes():
    assert sum(ready_model(name).stat().st_size for name in READY_MODELS) < 40e6
    for name in READY_MODELS:
        stored, built = load_file(ready_model(name)), load_experiment(name).build_model()
        assert {k: v.shape for k, v in stored.items()} == {k: v.shape for k, v in built.state_dict().items()}


def test_fast_needs_no_download_and_exports(scene, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went to the network"))
    assert crowdped("export", "pretrained/fast", "--output", tmp_path / "fast.onnx") == 0
    expected = ready("pretrained/fast")(scene[0], score_threshold=0)[:2]
    for fp32 in (True, False):
        people = Detector.load(tmp_path / "fast.onnx", fp32=fp32)(scene[0], score_threshold=0)[:2]
        assert (iou(people.boxes, expected.boxes).max(axis=0) > 0.95).all()


def test_the_export_of_accurate_holds_detr_and_takes_any_shape(scene, portrait, tmp_path):
    assert crowdped("export", "pretrained/accurate", "--dense", "--output", tmp_path / "m.onnx") == 0
    exported, original = (
        Detector.load(name, size=320, fp32=True) for name in (tmp_path / "m.onnx", "pretrained/accurate")
    )
    for picture in (scene[0], portrait):
        ours, expected = exported(picture, 0)[:2], original(picture, 0)[:2]
        np.testing.assert_allclose(ours.scores, expected.scores, atol=0.01)
        np.testing.assert_allclose(ours.boxes, expected.boxes, atol=1)


def test_a_run_of_the_fen_that_names_accurate_as_its_start_resumes_and_runs_again(data, tmp_path):
    """As those of release 0.3.0 do."""
    run, start = tmp_path / "run", {"MODEL.WEIGHTS": "pretrained/fen", "DATASETS.TRAIN": data / "annotation_val.odgt"}
    options = words(start | {"SOLVER.MAX_ITER": 1, "SOLVER.IMS_PER_BATCH": 1, "OUTPUT_DIR": run})
    assert crowdped("train", "--config-file", "pretrained/fen", *options) == 0
    config, checkpoint = run / "config.yaml", torch.load(run / "model_final.pth")
    assert "WEIGHTS: pretrained/fen" in config.read_text() and '"pretrained/fen"' in checkpoint["run"]
    config.write_text(config.read_text().replace("WEIGHTS: pretrained/fen", "WEIGHTS: pretrained/accurate"))
    checkpoint["run"] = checkpoint["run"].replace('"pretrained/fen"', '"pretrained/accurate"')
    torch.save(checkpoint, run / "model_final.pth")
    assert crowdped("train", "--config-file", config, "OUTPUT_DIR", tmp_path / "again") == 0
    assert crowdped("train", "--config-file", config, "--resume", "SOLVER.MAX_ITER", 2) == 0


def test_the_default_detector_gives_what_transformers_own_pipeline_does(portrait):
    model, processor = load_hub_detector(DETR)
    with torch.no_grad():
        output = model(**processor(Image.fromarray(portrait), do_resize=False, return_tensors="pt"))
    theirs = processor.post_process_object_detection(output, 0.5, [portrait.shape[:2]])[0]
    boxes = theirs["boxes"][theirs["labels"] == model.config.label2id["person"]].numpy()
    ours = ready("pretrained/fen").backend([portrait])[0]
    assert len(boxes) == 1 and (iou(ours["boxes"][ours["scores"] > 0.4], boxes).max(axis=0) > 0.98).all()


@pytest.mark.parametrize("family", ["RTDetr", "DFine"])
def test_another_detector_gives_its_person_class(family, scene, tmp_path):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 16], "depths": [1] * 4, "out_indices": [2, 3, 4]}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=transformers.RTDetrResNetConfig(**sizes),
        **{"encoder_in_channels": [16] * 3, "encoder_hidden_dim": 32, "encoder_ffn_dim": 32, "d_model": 32},
        **{"decoder_in_channels": [32] * 3, "decoder_ffn_dim": 32, "decoder_layers": 2, "num_queries": 20},
        id2label={0: "cat", 1: "Person", 2: "dog"},
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForObjectDetection")(config).eval()
    for layer in model.model.decoder.class_embed:
        layer.bias.data = torch.tensor([-9.0, 1.0, -9.0])
    processor = transformers.RTDetrImageProcessor(size={"height": 128, "width": 128})
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    with torch.no_grad():
        output = model(**processor(Image.fromarray(scene[0]), return_tensors="pt"))
    theirs = processor.post_process_object_detection(output, 0.05, [scene[0].shape[:2]])[0]
    detector = Detector.load("pretrained/accurate", detector=str(tmp_path), size=320, tiles="off", device="cpu")
    people = detector(scene[0], score_threshold=0.05)
    wanted = theirs["boxes"].numpy().clip(0, [480, 320] * 2)
    assert len(people) and np.abs(people.visible_boxes[:, None] - wanted).max(axis=2).min(axis=1).max() < 0.5
    assert detector.card.scores == {}  # those of the default detector say nothing about this one

    saved = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(saved | {"id2label": {"0": "a", "1": "b", "2": "c"}}))
    with pytest.raises(CrowdpedError, match="no class named person"):
        Detector.load("pretrained/accurate", detector=str(tmp_path))


def test_a_detector_that_cannot_be_had_or_brings_code_gets_a_message(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}}
    for config in ({}, remote):
        (tmp_path / "config.json").write_text(json.dumps(config))
        with pytest.raises(CrowdpedError, match=r"(?s)Cannot get the detector.*pretrained/fast"):
            Detector.load("pretrained/accurate", detector=str(tmp_path))
    assert not (tmp_path / "ran").exists()
    with pytest.raises(CrowdpedError, match="Only pretrained/accurate"):
        Detector.load("pretrained/fast", detector=str(tmp_path))


def test_crop_geometry():
    visible, full = (
        torch.tensor([[10.0, 10, 30, 30], [0, 0, 2, 100]]),
        torch.tensor([[10.0, 10, 35, 90], [-9, 0, 2, 100]]),
    )
    assert windows(visible).tolist() == [[2, 5, 38, 35], [-24, -25, 26, 125]]
    torch.testing.assert_close(encode(visible, full)[0], torch.tensor([0, 0, 0.5, 6]).asinh())
    torch.testing.assert_close(decode(visible, encode(visible, full)), full)


def test_the_crop_fen_learns_the_full_box():
    torch.manual_seed(0)
    model = load_experiment(
        "pretrained/fen", ["MODEL.V2F.CROP_FEN.SIZE", "32", "MODEL.TIMM.NAME", "test_convnext"]
    ).build_model()
    batch = [sample([[20, 10, 50, 90], [70, 20, 100, 80]], [[20, 10, 50, 40], [70, 20, 100, 80]]), sample()]
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 1e-3)
    for _ in range(60):
        optimizer.zero_grad()
        sum(model(batch).values()).backward()
        optimizer.step()
    assert sum(model(batch[1:]).values()) == 0
    people = batch[0]["instances"]
    found = model.eval()([batch[0] | {"visible_boxes": Boxes(people.gt_visible_boxes.tensor)}])[0]["instances"]
    assert (iou(found.pred_boxes.tensor.detach().numpy(), people.gt_boxes.tensor.numpy()).diagonal() > 0.75).all()
