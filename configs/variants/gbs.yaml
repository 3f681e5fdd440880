# Gaussian Balanced Sampling.
MODEL:
  ONE_TO_ONE:
    MATCHER: settled
  GBS:
    SAMPLER:
      ENABLED: True
