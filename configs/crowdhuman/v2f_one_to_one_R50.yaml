_BASE_: [gbs_R50.yaml, ../variants/v2f_one_to_one.yaml]
MODEL:
  ONE_TO_ONE:
    MAX_FILTER: True
    AUX_WEIGHT: 1.0
  ROI_HEADS:
    IN_FEATURES: [p3, p4, p5]
SOLVER:
  MAX_GRAD_NORM: 10.0  # as every model with a FEN has
OUTPUT_DIR: output/crowdhuman/v2f_one_to_one_R50
