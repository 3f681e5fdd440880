"""What each fast path gains: V2F-Net with all of them, and without one at a time."""

import argparse
from functools import partial

from torch.nn import functional as F

from crowdped import Detector
from crowdped.backbone.timm_backbone import ChannelsLastGELU
from v2f import CrowdRPN, PyramidPooler

from . import contenders, workload
from .harness import Contender, Step, hardware, race

LOOK_UP, RPN, GELU = "pyramid look-up", "sampled RPN backward", "GELU on a contiguous view"
SLOW_METHODS = {
    LOOK_UP: (PyramidPooler, "uses_table", lambda *_: False),
    RPN: (CrowdRPN, "can_sample_first", lambda _: False),
    GELU: (ChannelsLastGELU, "forward", lambda _, x: F.gelu(x)),
}


def _without(path: str, contender: Contender) -> Step:
    setattr(*SLOW_METHODS[path])  # each contender has a process of its own
    return contender()


def _convnext(device: str) -> Step:
    return partial(Detector.load("pretrained/fast", device=device, tiles="off"), workload.crowd_picture())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--weights", default="", help="ImageNet weights, in place of the config's")
    args = parser.parse_args()
    print(f"{hardware(args.device)}. Time without a fast path, over the time with it:")
    for title, contender, paths in (
        ("R50, inference", partial(contenders.our_inference, args.device, args.weights, "v2f"), [LOOK_UP]),
        ("R50, a training step", partial(contenders.our_training, args.device, args.weights, "v2f"), [LOOK_UP, RPN]),
        ("ConvNeXt-Atto, inference", partial(_convnext, args.device), [GELU]),
    ):
        sides = {title: contender} | {path: partial(_without, path, contender) for path in paths}
        timings = race(sides, args.device, args.rounds)
        print(f"\n{title:<30}{timings[title]}")
        for path in paths:
            print(f"  {path:28}{timings[path].over(timings[title])}")


if __name__ == "__main__":
    main()
