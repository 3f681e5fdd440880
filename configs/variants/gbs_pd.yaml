# The PD loss. The paper does not give its weight.
MODEL:
  GBS:
    PD_LOSS:
      WEIGHT: 0.3
