"""A timm model as a Detectron2 backbone."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import require
from .folding import fold_norms


def check_timm_name(name: str) -> None:
    require("timm")
    import timm  # slow to import, and the ResNets do without it

    # timm would also follow "hf-hub:" and "local-dir:" sources, which a model file must not choose.
    if ":" in name or not timm.is_model(name):
        raise ValueError(f"timm has no model {name!r}. timm.list_pretrained() lists them.")


class ChannelsLastGELU(nn.Module):
    """On a CPU torch has its fast kernel only for contiguous tensors, so this shows it such a view."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 4 or x.is_contiguous() or torch.jit.is_tracing():
            return F.gelu(x)
        return F.gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class TimmBackbone(Backbone):
    """Names its maps by stride, as the ResNet does: res2 has stride 4, res5 stride 32."""

    def __init__(
        self,
        *,
        name: str,
        out_features: Sequence[str],
        freeze_at: int = 0,
        freeze_norms: bool = True,
        sync_norms: bool = False,
        drop_blocks: int = 0,
    ) -> None:
        """
        Args:
            freeze_at: n freezes whatever the maps up to stride 2^n depend on.
            drop_blocks: of a MobileNet's or an EfficientNet's last stages, which widen the map for the classifier.
        """
        check_timm_name(name)
        import timm

        super().__init__()
        self.name = name
        # Swin's windows are otherwise laid out for one image size.
        options: dict[str, Any] = {"strict_img_size": False} if name.startswith("swin") else {}
        self.body = timm.create_model(name, features_only=True, **options)
        info: Any = self.body.feature_info
        strides, channels = info.reduction(), info.channels()
        if drop_blocks:
            channels[-1] = self._drop_last(drop_blocks)
        self._position = {f"res{stride.bit_length() - 1}": position for position, stride in enumerate(strides)}
        if missing := [feature for feature in out_features if feature not in self._position]:
            raise ValueError(
                f"{name} has feature maps with strides {strides}, so the FPN gets no {', '.join(missing)}."
            )
        self._out_features = list(out_features)
        self._out_feature_strides = {feature: strides[self._position[feature]] for feature in out_features}
        self._out_feature_channels = {feature: channels[self._position[feature]] for feature in out_features}
        self._channels_last = str(getattr(self.body, "output_fmt", "")).endswith("NHWC")
        for place, module in list(self.body.named_modules()):
            if type(module) is timm.layers.GELU:
                self.body.set_submodule(place, ChannelsLastGELU())
        if freeze_norms:
            timm.layers.freeze_batch_norm_2d(self.body)
        self._freeze([position for position, stride in enumerate(strides) if stride <= 2**freeze_at])
        if sync_norms:
            self.body = timm.layers.convert_sync_batchnorm(self.body)

    def _drop_last(self, count: int) -> int:
        """Gives the width of the last map."""
        blocks = getattr(self.body, "blocks", None)
        if not isinstance(blocks, nn.Sequential) or not 0 < count < len(blocks):
            raise ValueError(f"{self.name} has no {count} last stages to drop.")
        for number in range(len(blocks) - count, len(blocks)):
            blocks[number] = nn.Identity()
        return self.body.eval()(torch.zeros(1, 3, 64, 64))[-1].shape[1]

    @torch.enable_grad()
    def _freeze(self, early: list[int]) -> None:
        """Freeze the parameters behind the early maps, and those that no output uses, which would stall DDP."""
        parameters = list(self.body.parameters())
        maps = self.body.eval()(torch.zeros(1, 3, 224, 224))
        self.body.train()

        def reached(positions: list[int]) -> list[bool]:
            if not positions:
                return [False] * len(parameters)
            total = torch.stack([maps[position].sum() for position in positions]).sum()
            gradients = torch.autograd.grad(total, parameters, retain_graph=True, allow_unused=True)
            return [gradient is not None for gradient in gradients]

        used = reached([self._position[feature] for feature in self._out_features])
        for parameter, is_used, is_early in zip(parameters, used, reached(early), strict=True):
            parameter.requires_grad_(is_used and not is_early)

    def prepare_for_inference(self) -> None:
        """In place. In MobileNets and EfficientNets, each norm follows its convolution and takes as long."""
        from timm.models import EfficientNetFeatures, MobileNetV3Features

        if isinstance(self.body, EfficientNetFeatures | MobileNetV3Features):
            fold_norms(self.body)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.body(images)
        chosen = {feature: maps[self._position[feature]] for feature in self._out_features}
        return {name: level.permute(0, 3, 1, 2) if self._channels_last else level for name, level in chosen.items()}
