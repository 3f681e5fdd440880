# An ablation: Eq. 5 as written. It never learns the background, and finds people in empty scenes.
MODEL:
  GBS:
    SAMPLER:
      WEIGHTING: unnormalised
      MIN_WEIGHT: 0.1
      BACKGROUND_WEIGHT: 0.0
      WEIGHT_POSITIVES: True
