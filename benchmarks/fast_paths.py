"""What each fast path gains: V2F-Net with all of them, and without one at a time."""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import torch
from detectron2.utils.events import EventStorage

from crowdped.backbone.timm_backbone import ChannelsLastGELU
from crowdped.config import load_experiment
from crowdped.data.mapper import image_tensor
from crowdped.runtime import tuning
from v2f import CrowdRPN, PyramidPooler

from . import workload
from .harness import Step, Timing, hardware

ALL, GELU, RPN = "all", "GELU on a contiguous view", "sampled RPN backward"
SWITCHES_OFF: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    ALL: nullcontext,
    "pyramid look-up": lambda: patch.object(PyramidPooler, "uses_table", lambda *_: False),
    RPN: lambda: patch.object(CrowdRPN, "can_sample_first", lambda _: False),
    GELU: lambda: patch.object(ChannelsLastGELU, "forward", lambda _, x: torch.nn.functional.gelu(x)),
}
CONVNEXT = [
    "MODEL.TIMM.NAME",
    "convnext_atto",
    "MODEL.RPN.POST_NMS_TOPK_TEST",
    "200",
    "TEST.DETECTIONS_PER_IMAGE",
    "50",
]


def _inference(model: Any, device: torch.device, batch: list[dict[str, Any]]) -> Step:
    dtype = tuning.compute_dtype(device)
    model = tuning.copy_for_inference(model, device, dtype)
    return torch.inference_mode()(tuning.autocast(device, dtype)(lambda: model(batch)))


def _training(model: Any, device: torch.device, batch: list[dict[str, Any]]) -> Step:
    model = tuning.tune_for_training(deepcopy(model), device).train()
    workload.plant_proposals(model.detector.proposal_generator)

    def step() -> None:
        with EventStorage(), tuning.autocast(device, tuning.compute_dtype(device)):
            losses = model(batch)
        torch.stack(list(losses.values())).sum().backward()
        model.zero_grad()

    return step


def _compare(title: str, step: Step, paths: list[str], device: torch.device, rounds: int) -> None:
    timings = {name: Timing([], 0) for name in (ALL, *paths)}
    for number in range(rounds + 1):  # the first warms up
        for name, timing in timings.items():
            with SWITCHES_OFF[name]():
                started = time.perf_counter()
                step()
                if device.type == "cuda":
                    torch.cuda.synchronize()
            if number:
                timing.seconds.append(time.perf_counter() - started)
    print(f"\n{title}: {1000 * statistics.median(timings[ALL].seconds):.0f} ms")
    for name in paths:
        print(f"  {name:28}{timings[name].over(timings[ALL])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--weights", default="", help="ImageNet weights, in place of the config's")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    model = workload.our_model("v2f", arguments.device, arguments.weights)[1]
    batch = workload.training_batch(workload.PEOPLE, images=1)
    print(f"{hardware(device.type)}, {tuning.compute_dtype(device)}. Time without a fast path, over the time with it:")
    rounds = arguments.rounds
    _compare("R50, inference", _inference(model, device, batch), ["pyramid look-up"], device, rounds)
    _compare("R50, forward and backward", _training(model, device, batch), ["pyramid look-up", RPN], device, rounds)
    small = load_experiment("mini/v2f", CONVNEXT).build_model()
    frame = [{"image": image_tensor(workload.crowd_picture(size=(736, 416)), "RGB")}]
    _compare("ConvNeXt-Atto at 416×736, inference", _inference(small, device, frame), [GELU], device, 10 * rounds)


if __name__ == "__main__":
    main()
