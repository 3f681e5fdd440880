# Another name for gbs.
_BASE_: gbs.yaml
OUTPUT_DIR: output/mini/gbs_pd
