# pretrained/fen: completes the visible boxes of any detector. projects/pretrained makes its data.
VERSION: 2
MODEL:
  META_ARCHITECTURE: CropFEN
  WEIGHTS: timm://convnext_atto.d2_in1k
  TIMM:
    NAME: convnext_atto.d2_in1k
  BACKBONE:
    NAME: build_timm_backbone
    FREEZE_AT: 2
DATASETS:
  TRAIN: [datasets/pretrained/annotation_hidden.odgt]
  TEST: []
INPUT:
  MIN_SIZE_TRAIN: [144, 208, 288]
  MAX_SIZE_TRAIN: 384
  COLOR_JITTER: 0.3
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  AMP:
    ENABLED: True
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 16
  MAX_ITER: 2400
  BASE_LR: 0.001
  BACKBONE_LR_FACTOR: 0.4
  WEIGHT_DECAY: 0.05
  MAX_GRAD_NORM: 5.0
  EMA_DECAY: 0.995
  LR_SCHEDULER_NAME: WarmupCosineLR
  STEPS: []
  WARMUP_ITERS: 60
  CHECKPOINT_PERIOD: 400
OUTPUT_DIR: output/pretrained/fen
