_BASE_: faster_rcnn.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
OUTPUT_DIR: output/mini/v2f
