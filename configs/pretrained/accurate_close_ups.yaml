# The second part of pretrained/accurate's training, in windows that are large enough for someone who fills a picture.
_BASE_: accurate.yaml
MODEL:
  WEIGHTS: output/pretrained/accurate
DATASETS:
  TRAIN:
  - datasets/pretrained/annotation_close.odgt
  - datasets/pretrained/annotation_close.odgt  # each repeat adds to a split's weight in the mix
  - datasets/pretrained/annotation_close.odgt
  - datasets/pretrained/annotation_close.odgt
  - datasets/pretrained/annotation_close.odgt
  - datasets/pretrained/annotation_close.odgt
  - datasets/pretrained/annotation_photos.odgt
  - datasets/pretrained/annotation_photos.odgt
  - datasets/pretrained/annotation_crowds.odgt
INPUT:
  MIN_SIZE_TRAIN: [240, 320, 420, 550, 800, 840, 880, 920, 960]
  WINDOW: [1056, 832]
SOLVER:
  IMS_PER_BATCH: 2
  REFERENCE_BATCH_SIZE: 2
  MAX_ITER: 1200
  BASE_LR: 0.0005
  EMA_DECAY: 0.995
  WARMUP_ITERS: 30
OUTPUT_DIR: output/pretrained/accurate_close_ups
