"""What a model gives: in a batch, with a user's own fields, and through the ONNX graph."""

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from detectron2.structures import Boxes, ImageList
from helpers import boxes, sample, tiny_model
from torch import nn

from crowdped.backbone import TimmBackbone, build_crowd_fpn_backbone
from crowdped.config import get_cfg
from crowdped.errors import CrowdpedError
from crowdped.export.onnx_graph import trace
from crowdped.runtime.traits import ModelTraits, output_fields
from crowdped.runtime.tuning import tune_for_training
from crowdped.weights.card import ModelCard

CARD = ModelCard(model={}, image_format="RGB", min_size=96, max_size=256)


def outputs(model, samples):
    with torch.no_grad():
        return [output_fields(each["instances"]) for each in model.eval()(samples)]


def with_heads(model):
    """The VDN gives the top half of each box too, as a user's subclass might."""
    stage = ModelTraits.of(model).first_stage
    propose = stage.propose

    def propose_heads(images, features):
        results = propose(images, features)
        for found in results:
            x1, y1, x2, y2 = found.pred_boxes.tensor.unbind(1)
            found.pred_head_boxes = Boxes(torch.stack([x1, y1, x2, (y1 + y2) / 2], dim=1))
        return results

    stage.propose = propose_heads
    return model


def test_a_model_that_declares_nothing_has_the_default_traits():
    plain, v2f = nn.Linear(1, 1), tiny_model("mini/v2f")
    assert ModelTraits.of(plain) == ModelTraits(first_stage=plain)
    traits = ModelTraits.of(v2f)
    assert traits.first_stage is v2f.detector and traits.gives_visible_boxes and traits.has_part_scores
    with pytest.raises(CrowdpedError, match="safetensors"):
        trace(plain, CARD)


@pytest.mark.parametrize("name", ["best", "v2f_one_to_one", "v_and_f"])
def test_a_batch_gives_each_images_own_result_and_runs_each_head_once(name):
    model = tiny_model(f"mini/{name}", {"MODEL.ONE_TO_ONE.SCORE_THRESH_TEST": 0.0101} if "one" in name else {})
    samples = [sample(seed=seed) for seed in range(3)]
    alone = [outputs(model, [each])[0] for each in samples]
    assert len({len(each["scores"]) for each in alone}) > 1
    calls = []
    for part, module in model.named_modules():
        if part.endswith(("box_head", "rescorer")):
            module.register_forward_hook(lambda *_, part=part: calls.append(part))
    for together, single in zip(outputs(model, samples), alone, strict=True):
        for field in single:  # near-equal scores may swap places
            torch.testing.assert_close(together[field].sort(0).values, single[field].sort(0).values, atol=1e-3, rtol=0)
    assert len(calls) == len(set(calls)) > 0


@pytest.mark.parametrize("name", ["best", "faster_rcnn", "gbs"])
def test_extra_boxes_stay_with_their_person_and_are_scaled(name):
    (found,) = outputs(with_heads(tiny_model(f"mini/{name}")), [sample() | {"height": 192, "width": 384}])
    own = found.get("visible_boxes", found["boxes"])
    inside = (own > 0).all(dim=1) & (own[:, 2] < 384) & (own[:, 3] < 192)
    assert inside.any()
    torch.testing.assert_close(found["head_boxes"][inside, :3], own[inside, :3])
    torch.testing.assert_close(found["head_boxes"][inside, 3], own[inside, 1::2].mean(dim=1))


def test_given_visible_boxes_are_completed_in_their_order():
    model = tiny_model("mini/best").eval()
    nn.init.zeros_(model.fen.bbox_pred.weight)
    model.fen.bbox_pred.bias.data = torch.tensor([0, 5, 0, 5 * np.log(2)], dtype=torch.float32)  # twice as tall
    given = [boxes([30, 20, 90, 60], [30, 20, 90, 62]), boxes()]
    two, none = model.complete([sample() | {"height": 192, "width": 384}, sample()], given)
    torch.testing.assert_close(two["instances"].pred_boxes.tensor, boxes([30, 20, 90, 100], [30, 20, 90, 104]))
    assert len(none["instances"]) == 0


def test_the_onnx_graph_rescores_like_torch_and_survives_finding_nobody():
    model = tiny_model("mini/best").eval()
    with torch.no_grad():  # a grey image has nobody in it
        model.detector.roi_heads.box_predictor.cls_score.weight[0] += 0.05
        samples = [sample(size=(80, 112)), {"image": torch.full((3, 64, 64), 115, dtype=torch.uint8)}]
        model.detector.roi_heads.score_threshold = float(
            model.detector.eval()(samples[1:])[0]["instances"].scores[0] + 1e-4
        )
    session = onnxruntime.InferenceSession(trace(model, CARD).SerializeToString())
    counts = []
    for each in samples:
        (expected,) = outputs(model, [each])
        full, scores, _ = session.run(None, {"image": each["image"].permute(1, 2, 0).contiguous().numpy()})
        np.testing.assert_allclose(scores, expected["scores"], atol=1e-4)
        np.testing.assert_allclose(np.sort(full, 0), np.sort(expected["boxes"], 0), atol=0.01)
        counts.append(len(scores))
    assert counts[0] > 2 and counts[1] == 0


def test_a_convnext_computes_timms_function_and_its_gradient():
    backbone = TimmBackbone(name="convnext_atto", out_features=["res3"]).eval()
    plain = timm.create_model("convnext_atto", features_only=True).eval()
    for name, parameter in plain.named_parameters():
        parameter.data += 0.5 * name.endswith(("gamma", "bias"))  # or its blocks would add nearly nothing
    backbone.body.load_state_dict(plain.state_dict())
    image = torch.randn(2, 3, 32, 64).to(memory_format=torch.channels_last).requires_grad_()
    ours, theirs = backbone(image)["res3"], plain(image)[1]
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().mean(), image) for x in (ours, theirs)), atol=1e-5, rtol=1e-3
    )


def test_a_timm_backbone_takes_synchronised_norms_and_refuses_others():
    def build(norm):
        cfg = get_cfg()
        cfg.merge_from_list(
            ["MODEL.TIMM.NAME", "test_resnet", "MODEL.RESNETS.NORM", norm, "MODEL.FPN.IN_FEATURES", ["res5"]]
        )
        return build_crowd_fpn_backbone(cfg, None)

    assert any(isinstance(module, nn.SyncBatchNorm) for module in build("SyncBN").modules())
    with pytest.raises(ValueError, match="NORM"):
        build("GN")


def test_images_are_normalised_and_padded_as_detectron2_does():
    model, samples = tiny_model("mini/faster_rcnn"), [sample(size=(50, 70)), sample(size=(65, 33))]
    theirs = ImageList.from_tensors([(x["image"] - model.pixel_mean) / model.pixel_std for x in samples], 32)
    ours = model.preprocess_image(samples)
    assert torch.equal(ours.tensor, theirs.tensor) and ours.image_sizes == theirs.image_sizes
    assert ours.tensor.is_contiguous(memory_format=torch.channels_last)


def test_weights_loaded_after_tuning_take_full_effect():
    tuned, other = (tiny_model("mini/gbs", {"MODEL.RESNETS.NORM": "FrozenBN"}) for _ in range(2))
    tune_for_training(tuned, torch.device("cpu"))
    for buffer in other.backbone.buffers():
        buffer.uniform_(0.5, 1)
    tuned.load_state_dict(other.state_dict())
    image = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(tuned.backbone(image), other.backbone(image), atol=1e-4, rtol=1e-4)
