# What the two one-pass models share. projects/pretrained makes their data.
VERSION: 2
MODEL:
  META_ARCHITECTURE: OnePassDetector
  FPN:
    IN_FEATURES: [res3, res4, res5]
DATASETS:
  TRAIN:
  - datasets/pretrained/annotation_photos.odgt
  - datasets/pretrained/annotation_photos.odgt  # three times, for their weight in the mix
  - datasets/pretrained/annotation_photos.odgt
  - datasets/pretrained/annotation_few.odgt
  - datasets/pretrained/annotation_small.odgt
  - datasets/pretrained/annotation_crowds.odgt
  TEST: []
INPUT:
  FORMAT: RGB
  MOSAIC:
    ENABLED: True
  COLOR_JITTER: 0.2
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  AMP:
    ENABLED: True
  OPTIMIZER: AdamW
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.05
  MAX_GRAD_NORM: 10.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  STEPS: []
TEST:
  DETECTIONS_PER_IMAGE: 1000
