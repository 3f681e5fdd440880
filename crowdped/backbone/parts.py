"""Find the backbone of any model."""

from detectron2.modeling import Backbone
from torch import nn


def pretrained_part(model: nn.Module) -> Backbone | None:
    """The innermost ``Backbone``, below any FPN or other neck: what ImageNet weights and the rate factor are for."""
    inner = next((each for each in model.modules() if isinstance(each, Backbone) and each is not model), None)
    if inner is None:
        return model if isinstance(model, Backbone) else None
    return pretrained_part(inner)
