# With the PD loss, which the default leaves out: see projects/gbs.
MODEL:
  GBS:
    PD_LOSS:
      WEIGHT: 0.1
