import json

import numpy as np
import pytest
import torch
from detectron2.engine import DefaultPredictor
from helpers import crowdped, saved_weights
from PIL import ExifTags, Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from crowdped import CrowdpedError, Detector, People, load_config
from crowdped.drawing.overlay import people_overlay

FAMILIES = ["v2f", "gbs", "v2f_one_to_one"]


@pytest.fixture(scope="module")
def detector(trained):
    return Detector.load(trained("v2f"), score_threshold=0, fp32=True, device="cpu")


@pytest.fixture(scope="module")
def photo(data):
    return data / "Images/val_000001.jpg"


def assert_same(first, second):
    assert len(first) > 0 and first.size == second.size
    assert np.array_equal(first.boxes, second.boxes) and np.array_equal(first.scores, second.scores)


def test_paths_pil_images_arrays_and_lists_agree(detector, photo):
    expected = detector(photo)
    for people in detector([str(photo), Image.open(photo), np.asarray(Image.open(photo))]):
        assert_same(people, expected)
    assert len(detector(photo, score_threshold=expected.scores[3])) == 3
    for wrong in (np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), 5, "nowhere.jpg"):
        with pytest.raises(CrowdpedError):
            detector(wrong)


@pytest.mark.parametrize("name", FAMILIES)
def test_default_predictor_agrees(name, trained, photo):
    folder = trained(name)
    cfg = load_config(folder / "config.yaml", ["MODEL.WEIGHTS", folder / "model_best.pth", "MODEL.DEVICE", "cpu"])
    theirs = DefaultPredictor(cfg)(np.asarray(Image.open(photo))[:, :, ::-1])["instances"]
    ours = Detector.load(folder, score_threshold=0, fp32=True, device="cpu")(photo).to_instances()
    assert ours.image_size == theirs.image_size == (120, 160) and ours.get_fields().keys() == theirs.get_fields().keys()
    torch.testing.assert_close(ours.pred_boxes.tensor[:5], theirs.pred_boxes.tensor[:5], atol=0.01, rtol=0)


def _saved_forms(rgb):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    grey = rgb.convert("L")
    return {
        "turned.jpg": (rgb.transpose(Image.Transpose.ROTATE_90), {"exif": exif}),
        "grey.png": (grey, {}),
        "palette.png": (rgb.quantize(), {}),
        "rgba.png": (rgb.convert("RGBA"), {}),
        "16.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), {}),
        "cmyk.jpg": (rgb.convert("CMYK"), {}),
        "CAPITALS.JPG": (rgb, {}),
    }


def test_every_form_of_a_picture_gives_the_result_of_its_upright_rgb(detector, photo, tmp_path):
    original = Image.open(photo)
    for name, (image, options) in _saved_forms(original).items():
        image.save(tmp_path / name, **options)
        upright = (original.convert("L") if name == "16.png" else Image.open(tmp_path / name)).convert("RGB")
        upright = np.rot90(np.asarray(upright), -(name == "turned.jpg"))
        assert np.abs(upright.mean(axis=2) - np.asarray(original).mean(axis=2)).mean() < 8
        for given in (tmp_path / name, Image.open(tmp_path / name)):
            assert_same(detector(given), detector(upright))


def test_the_smallest_and_a_50_megapixel_image_work_and_a_larger_is_refused(detector, tmp_path):
    for size in ((1, 1), (3000, 1), (8660, 5774)):
        Image.new("RGB", size, "grey").save(tmp_path / "a.jpg")
        people = detector(tmp_path / "a.jpg")
        assert people.size == people.draw().size == size and np.isfinite(people.boxes).all()
    for side in (13000, 60000):
        (tmp_path / "huge.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
        with pytest.raises(CrowdpedError, match="150,000,000 pixels"):
            detector(tmp_path / "huge.pgm")


def test_visibility_selection_and_drawing():
    full, visible = (
        np.array([[10.0, 30, 50, 110], [90, 30, 130, 70]]),
        np.array([[10.0, 30, 50, 50], [80, 30, 130, 70]]),
    )
    people = People(full, np.array([0.9, 0.5]), (150, 120), visible, source=np.zeros((120, 150, 3), np.uint8))
    assert people.visibility.tolist() == [0.25, 1] and people[people.scores < 0.6].visible_boxes.tolist() == [
        [80, 30, 130, 70]
    ]
    picture = np.asarray(people.draw()).max(axis=2) > 60
    solid, dashed = (picture[y - 1 : y + 2, 14:46].any(axis=0).mean() for y in (110, 50))
    assert solid == 1 and 0.3 < dashed < 0.95 and not picture[60:100, 20:40].any()


def test_labels_never_overlap_among_100_people():
    corners = np.random.default_rng(0).uniform(0, 400, (100, 2))
    overlay = people_overlay(
        np.zeros((480, 640, 3), np.uint8), np.hstack([corners, corners + 60]), None, np.full(100, 0.5)
    )
    apart = np.abs(np.array([[(a[0] - b[0], a[1] - b[1]) for a in overlay.labels] for b in overlay.labels])).max(axis=2)
    assert len(overlay.labels) > 90 and (apart + 99 * np.eye(len(apart)) >= 1.29 * overlay.text_size).all()


def test_part_scores_on_request(trained, photo):
    people = Detector.load(trained("v2f"), score_threshold=0, part_scores=True)(photo)[:3]
    assert people.part_scores.shape == (3, 5) and people.draw_parts().size == (3 * 160, 320)
    assert np.allclose(people.part_boxes[:, 4, 3], people.boxes[:, 3], atol=1e-3)
    with pytest.raises(CrowdpedError, match="EPM"):
        Detector.load(trained("gbs"), part_scores=True)


@pytest.mark.parametrize("name", [*FAMILIES, "best", "v2f_retinanet"])
def test_exports_give_the_checkpoints_results(name, trained, photo, tmp_path):
    options = {"score_threshold": 0, "fp32": True, "device": "cpu"}
    original = Detector.load(trained(name), **options)
    for suffix in ("safetensors", "onnx"):
        assert crowdped("export", trained(name), "--output", tmp_path / f"m.{suffix}") == 0
        exported = Detector.load(tmp_path / f"m.{suffix}", **options)
        assert exported.card == original.card
        for size in ((160, 120), (97, 211), (250, 96)):
            image = Image.open(photo).resize(size)
            ours, theirs = exported(image), original(image)
            assert len(theirs) > 2 and abs(len(ours) - len(theirs)) <= 1
            np.testing.assert_allclose(ours.boxes[:3], theirs.boxes[:3], atol=0.05)
            np.testing.assert_allclose(ours.scores[:3], theirs.scores[:3], atol=1e-4)
            assert (ours.visible_boxes is None) == (name == "gbs")
    for shape in ((1, 1, 3), (400, 33, 3)):  # the graph itself takes any size
        assert exported.backend([np.zeros(shape, np.uint8)])[0]["boxes"].shape[1:] == (4,)


@pytest.mark.parametrize("name", FAMILIES)
def test_finding_nobody_works_in_torch_and_in_onnx(name, trained, photo, tmp_path):
    from crowdped.config.trained import read_model
    from crowdped.export.onnx_graph import save_onnx, trace
    from crowdped.inference.torch_backend import TorchBackend

    model, card = read_model(trained(name))
    for module in model.modules():
        if hasattr(module, "score_threshold"):
            module.score_threshold = 1.0
    graph = trace(model, card)
    save_onnx(graph, card, tmp_path / "m.onnx")
    for detector in (Detector.load(tmp_path / "m.onnx"), Detector(TorchBackend(model, card))):
        people = detector(photo, score_threshold=0)
        assert people.boxes.shape == (0, 4) and people.draw().size == (160, 120)
    operators = {node.op_type for node in graph.graph.node}
    assert "NonZero" in operators and ("NonMaxSuppression" in operators) == (name == "v2f")


def test_a_safetensors_file_cannot_run_code_or_come_from_the_future(trained, tmp_path):
    path = tmp_path / "m.safetensors"
    assert crowdped("export", trained("gbs"), "--output", path) == 0
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["crowdped"])
    assert card["format_version"] == 1 and str(trained("gbs").parent) not in json.dumps(card)
    for change, message in (
        (
            {"model": {"lazy": {"_target_": "os.mkdir", "path": str(tmp_path / "made")}}},
            "not a part that crowdped knows",
        ),
        ({"format_version": 2}, "newer crowdped"),
    ):
        save_file(load_file(path), tmp_path / "changed.safetensors", {"crowdped": json.dumps(card | change)})
        with pytest.raises(CrowdpedError, match=message):
            Detector.load(tmp_path / "changed.safetensors")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["m.safetensors", "m.onnx", "m.pth", "folder", "absent"])
def test_what_is_not_a_model_gets_a_message(name, tmp_path):
    (tmp_path / "folder").mkdir()
    if "." in name:
        (tmp_path / name).write_text("not a model")
    with pytest.raises(CrowdpedError, match=name):
        Detector.load(tmp_path / name)


@pytest.mark.parametrize("suffix", ["pth", "safetensors", "onnx"])
def test_damaged_weights_are_refused(suffix, trained, tmp_path):
    path = tmp_path / f"m.{suffix}"
    if suffix == "pth":
        path.write_bytes((trained("gbs") / "model_best.pth").read_bytes())
    else:
        assert crowdped("export", trained("gbs"), "--output", path) == 0
    content = path.read_bytes()
    weights = saved_weights(trained("gbs") / "model_best.pth")["head.cls_subnet.0.bias"].numpy().tobytes()
    for wrong in (np.nan, 1e30):
        path.write_bytes(content.replace(weights, np.float32(wrong).tobytes() + weights[4:]))
        with pytest.raises(CrowdpedError, match="damaged"):
            Detector.load(path)


def test_a_one_box_model_cannot_complete(trained, photo):
    with pytest.raises(CrowdpedError, match="needs a FEN"):
        Detector.load(trained("gbs")).complete(photo, [[5, 5, 50, 50]])
