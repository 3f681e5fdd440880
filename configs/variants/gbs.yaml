# Gaussian Balanced Sampling: the sampling, its weights, and the PD loss in place of Hungarian matching.
_BASE_: gbs_pd.yaml
MODEL:
  ONE_TO_ONE:
    MATCHER: settled
  GBS:
    SAMPLER:
      ENABLED: True
