# V2F-Net's CityPersons set-up (§5.1): ×1.3, and 35 epochs of 2,975 images with decays at 20 and 30.
# It goes after a CrowdHuman config in _BASE_.
MODEL:
  V2F:
    FEN:
      LOSS_WEIGHT: 0.5
DATASETS:
  TRAIN: [citypersons_train]
  TEST: [citypersons_val]
INPUT:
  MIN_SIZE_TRAIN: [1331]
  MAX_SIZE_TRAIN: 2662
  MIN_SIZE_TEST: 1331
  MAX_SIZE_TEST: 2662
SOLVER:
  BASE_LR: 0.032  # the paper's 0.002, read as per image like its CrowdHuman rate
  STEPS: [3719, 5578]
  MAX_ITER: 6508
  CHECKPOINT_PERIOD: 930
TEST:
  EVAL_PERIOD: 930
