"""The backbone that every model family shares. Importing the package registers it with Detectron2."""

from .fpn import build_crowd_fpn_backbone, build_timm_backbone
from .timm_backbone import TimmBackbone

__all__ = ["TimmBackbone", "build_crowd_fpn_backbone", "build_timm_backbone"]
