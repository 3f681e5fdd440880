_BASE_: retinanet_R50.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECTOR: CrowdRetinaNet
  ROI_HEADS:
    IN_FEATURES: [p3, p4, p5]
OUTPUT_DIR: output/crowdhuman/v2f_retinanet_R50
