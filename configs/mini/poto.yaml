_BASE_: base.yaml
MODEL:
  META_ARCHITECTURE: OneToOneDetector
OUTPUT_DIR: output/mini/poto
