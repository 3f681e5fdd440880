# V2F-Net's Table 3, F²: a second head refines the full box, and does not score it again.
_BASE_: faster_rcnn_R50.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECT: full
    NMS_ON: full
    EPM:
      ENABLED: False
OUTPUT_DIR: output/crowdhuman/f2_R50
