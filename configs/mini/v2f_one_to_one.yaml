# Beyond the papers: the one-to-one detector as the VDN. Both boxes, and no NMS anywhere.
_BASE_: gbs.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  V2F:
    DETECTOR: OneToOneDetector
OUTPUT_DIR: output/mini/v2f_one_to_one
