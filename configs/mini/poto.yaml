_BASE_: [base.yaml, ../variants/poto.yaml]
SOLVER:
  BASE_LR: 0.002
  BACKBONE_LR_FACTOR: 0.1
OUTPUT_DIR: output/mini/poto
