# A one-pass detector on MobileNetV4.
_BASE_: base.yaml
MODEL:
  WEIGHTS: timm://mobilenetv4_conv_small.e2400_r224_in1k
  PIXEL_MEAN: [114.0, 114.0, 114.0]  # the same for every channel, which makes the int8 export faster
  PIXEL_STD: [58.0, 58.0, 58.0]
  TIMM:
    NAME: mobilenetv4_conv_small.e2400_r224_in1k
    DROP_BLOCKS: 1
  BACKBONE:
    NAME: build_pan_backbone
    FREEZE_AT: 1
  RESNETS:
    NORM: BN
INPUT:
  MIN_SIZE_TRAIN: [160, 200, 240, 290, 340, 400, 470, 550, 640, 760]
  WINDOW: [640, 512]
  MOSAIC:
    CACHE_GIGABYTES: 5.0
  MIN_SIZE_TEST: 640
  MAX_SIZE_TEST: 1120
SOLVER:
  IMS_PER_BATCH: 4
  REFERENCE_BATCH_SIZE: 4
  MAX_ITER: 76000
  BACKBONE_LR_FACTOR: 0.4
  EMA_DECAY: 0.9995
  WARMUP_ITERS: 300
  CHECKPOINT_PERIOD: 1000
OUTPUT_DIR: output/pretrained/one_pass
