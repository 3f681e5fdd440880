# Beyond the papers: the one-to-one detector as the VDN. Both boxes, and no NMS anywhere.
_BASE_: gbs_R50.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  ONE_TO_ONE:
    MAX_FILTER: True
    AUX_WEIGHT: 1.0
  ROI_HEADS:
    IN_FEATURES: [p3, p4, p5]
  V2F:
    DETECTOR: OneToOneDetector
    RESCORER:
      ENABLED: True
OUTPUT_DIR: output/crowdhuman/v2f_one_to_one_R50
