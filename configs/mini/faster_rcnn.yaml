_BASE_: base.yaml
MODEL:
  META_ARCHITECTURE: CrowdRCNN
  ANCHOR_GENERATOR:
    ASPECT_RATIOS: [[1.0, 2.0, 3.0]]
OUTPUT_DIR: output/mini/faster_rcnn
