_BASE_: faster_rcnn.yaml
MODEL:
  META_ARCHITECTURE: CrowdRetinaNet
OUTPUT_DIR: output/mini/retinanet
