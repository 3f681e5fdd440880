# DeFCN's POTO, the baseline of Gaussian Balanced Sampling.
MODEL:
  META_ARCHITECTURE: OneToOneDetector
