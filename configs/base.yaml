# What every model shares: ResNet-50 with an FPN, on CrowdHuman, at 2 images a GPU.
VERSION: 2
MODEL:
  WEIGHTS: timm://resnet50.tv_in1k
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE:
    NAME: build_crowd_fpn_backbone
    FREEZE_AT: 2
  RESNETS:
    STRIDE_IN_1X1: False
    OUT_FEATURES: [res2, res3, res4, res5]
  PROPOSAL_GENERATOR:
    NAME: CrowdRPN
    MIN_SIZE: 2
  RPN:
    SMOOTH_L1_BETA: 1.0
    PRE_NMS_TOPK_TRAIN: 12000
    POST_NMS_TOPK_TRAIN: 2000
    PRE_NMS_TOPK_TEST: 6000
    POST_NMS_TOPK_TEST: 1000
  ROI_HEADS:
    NAME: CrowdROIHeads
    NUM_CLASSES: 1
    POSITIVE_FRACTION: 0.5
    SCORE_THRESH_TEST: 0.01
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    POOLER_RESOLUTION: 7
    POOLER_SAMPLING_RATIO: 0
    SMOOTH_L1_BETA: 1.0
  RETINANET:
    NUM_CLASSES: 1
    TOPK_CANDIDATES_TEST: 5000  # over all levels together
  V2F:
    BEST_ANCHOR_PER_LEVEL: True
DATASETS:
  TRAIN: [crowdhuman_train]
  TEST: [crowdhuman_val]
INPUT:
  FORMAT: RGB
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 1400
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 1400
SOLVER:
  AMP:
    ENABLED: True
  MAX_GRAD_NORM: 10.0  # in neither paper: at their rates, a spike in the gradient can undo or end a run
  IMS_PER_BATCH: 16
  REFERENCE_BATCH_SIZE: 16
  REFERENCE_WORLD_SIZE: 8
TEST:
  DETECTIONS_PER_IMAGE: 1000
