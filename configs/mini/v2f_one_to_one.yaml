# Beyond the papers: the one-to-one detector as the VDN. Both boxes, and no NMS anywhere.
_BASE_: gbs.yaml
MODEL:
  META_ARCHITECTURE: V2FNet
  ONE_TO_ONE:
    PEAK_GATE: False  # the rescorer does its work
    SCORE_THRESH_TEST: 0.02
  V2F:
    DETECTOR: OneToOneDetector
    RESCORER:
      ENABLED: True
      CANDIDATES_PER_IMAGE: 100
OUTPUT_DIR: output/mini/v2f_one_to_one
