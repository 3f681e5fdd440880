"""Detectors of transformers in front of the crop FEN."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import python
from PIL import Image

from crowdped import CrowdpedError, Detector
from crowdped.backbone import hub
from crowdped.backbone.detr import DetrBackbone
from crowdped.synthetic.figures import draw_street

PICTURE = draw_street((300, 200), np.random.default_rng(0))
LABELS = {"id2label": {0: "person", 1: "dog"}}


def yolos():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.YolosConfig(**sizes, **LABELS, image_size=[64, 96], num_detection_tokens=5)
    config.initializer_range = 0.2
    return transformers.YolosForObjectDetection(config), transformers.YolosImageProcessor


def detr():
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[4])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.DetrConfig(backbone_config=resnet, **sizes, **LABELS, num_queries=5, init_std=0.2)
    return transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor


@pytest.mark.parametrize(
    ("make", "padding", "dtype", "canvas"),
    [
        (yolos, None, torch.float32, (200, 300)),
        (yolos, None, torch.float16, (200, 300)),
        (detr, None, torch.bfloat16, (200, 300)),
        (detr, {"height": 192, "width": 288}, torch.float32, (200, 300)),  # its mask leaves the padding out
        (yolos, {"height": 192, "width": 288}, torch.float32, (400, 600)),  # it sees 96×144 on twice that
    ],
)
def test_the_processors_size_and_padding_hold_in_any_precision(make, padding, dtype, canvas, tmp_path):
    torch.manual_seed(0)
    model, kind = make()
    processor = kind(size={"shortest_edge": 100, "longest_edge": 200}, pad_size=padding)
    for part in (model.to(dtype), processor):
        part.save_pretrained(tmp_path)
    inputs = processor(Image.fromarray(PICTURE), return_tensors="pt")
    with torch.no_grad():
        output = model.float().eval()(inputs["pixel_values"], *[inputs.get("pixel_mask")] * (make is detr))
    theirs = processor.post_process_object_detection(output, 0, [canvas])[0]["boxes"].numpy().clip(0, [300, 200] * 2)
    detector, shapes = Detector.load("pretrained/accurate", detector=str(tmp_path), tiles="off", device="cpu"), []
    detector.backend.model.register_forward_pre_hook(
        lambda _, __, given: shapes.append(given["pixel_values"].shape), with_kwargs=True
    )
    ours = detector(PICTURE, score_threshold=0).visible_boxes
    assert shapes == [inputs["pixel_values"].shape]
    assert len(ours) and np.abs(ours[:, None] - theirs).max(axis=2).min(axis=1).max() < 2


@pytest.fixture(scope="module")
def default():
    return Detector.load("pretrained/fen", size=64, device="cpu")


def test_the_default_detector_in_a_folder_is_the_default_detector(default, tmp_path):
    folder = shutil.copytree(hub._folder(hub.DETR), tmp_path / "detr")
    copied = Detector.load("pretrained/accurate", detector=str(folder), size=64, device="cpu")
    assert copied.score_threshold == default.score_threshold == 0.9 and copied.card == default.card


def test_a_repository_without_safetensors_is_refused_and_nobody_is_asked_to_convert_it(tmp_path, monkeypatch):
    yolos()[0].config.save_pretrained(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("it went to the network"))
    with pytest.raises(CrowdpedError, match="safetensors"):
        hub.load_hub_detector("someone/pickled-detector")


def test_detrs_backbone_gives_its_encoders_output_and_stores_no_weights():
    backbone, images = DetrBackbone(out_features=["res3", "res5"]), torch.randn(1, 3, 64, 96)
    maps, theirs = backbone(images), hub.load_hub_detector(hub.DETR)[0](images).encoder_last_hidden_state
    assert maps["res3"].shape == (1, 512, 8, 12) and not backbone.state_dict()
    torch.testing.assert_close(maps["res5"][:, 2048:].flatten(2).transpose(1, 2), theirs, atol=1e-3, rtol=0)


GUEST = """
import ctypes, random, socket, sys, warnings
import numpy as np, torch, timm, detectron2.engine, transformers
from transformers import AutoImageProcessor, AutoModelForObjectDetection, DetrForObjectDetection
from PIL import Image

def refuse(*_, **__): sys.exit("it went to the network")
socket.getaddrinfo = socket.socket.connect = refuse

def maps_large_blocks():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    return libc.malloc(2**29) % 4096 == 16  # a mapping of its own starts on a page, with a header

def state():
    generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    ours = [each for each in warnings.filters if each[2] is Image.DecompressionBombWarning or "meshgrid" in str(each)]
    return [hash(str(generators)), ours, Image.MAX_IMAGE_PIXELS, torch.get_num_threads(), maps_large_blocks()]

before = state()
from crowdped import Detector
for name in ("pretrained/fast", "pretrained/accurate", "pretrained/fen"):
    Detector.load(name, size=64)(np.zeros((64, 64, 3), np.uint8))
assert state() == before, (before, state())
from crowdped.runtime.allocator import reuse_freed_memory
reuse_freed_memory()
assert before[-1] and not maps_large_blocks()
"""


def test_a_cached_model_loads_with_no_network_and_leaves_the_process_as_it_was(default):
    result = python("-c", GUEST)
    assert result.returncode == 0 and "Loading weights" not in result.stderr and "meshgrid" not in result.stderr, (
        result.stderr
    )
