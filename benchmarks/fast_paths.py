"""What each fast path gains, alone: V2F-Net R50 at 800×1333 with all of them, and without one at a time."""

import argparse
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import torch
from detectron2.utils.events import EventStorage

from crowdped.runtime import fusion, tuning
from v2f import CrowdRPN, PyramidPooler

from . import workload
from .harness import Step, Timing, hardware

ALL, UNFUSED, UNFOLDED = "all", "oneDNN fusion", "folded norms"
# What switches each one off, while the model is prepared and while it runs.
SWITCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    ALL: nullcontext,
    "pyramid look-up": lambda: patch.object(PyramidPooler, "uses_table", False),
    "sampled RPN backward": lambda: patch.object(CrowdRPN, "can_sample_first", lambda _: False),
    UNFUSED: lambda: patch.object(fusion, "_can_fuse", lambda _: False),
    UNFOLDED: lambda: patch.object(tuning, "fold_frozen_norms", lambda _: None),
}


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


def _race(steps: dict[str, Step], device: torch.device, rounds: int) -> dict[str, Timing]:
    timings = {name: Timing([], 0) for name in steps}
    for number in range(rounds + 1):  # the first warms up
        for name, step in steps.items():
            with SWITCHES[name]():
                started = time.perf_counter()
                step()
                if device.type == "cuda":
                    torch.cuda.synchronize()
            if number:
                timings[name].seconds.append(time.perf_counter() - started)
    return timings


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
    for title, prepare in (("Inference", _inference), ("Forward and backward", _training)):
        steps = {}
        for name, switch in SWITCHES.items():
            if prepare is _training or "backward" not in name:
                with switch():
                    steps[name] = prepare(model, device, batch)
        timings = _race(steps, device, arguments.rounds)
        print(f"\n{title}, one image: {1000 * min(timings[ALL].seconds):.0f} ms")
        for name in list(timings)[1:]:
            # Only folded convolutions can be fused, so folding is measured against the unfused model.
            print(f"  {name:22}{timings[name].over(timings[UNFUSED if name == UNFOLDED else ALL])}")


if __name__ == "__main__":
    main()
