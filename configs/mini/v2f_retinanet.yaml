_BASE_: retinanet.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECTOR: CrowdRetinaNet
OUTPUT_DIR: output/mini/v2f_retinanet
