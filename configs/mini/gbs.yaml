_BASE_: [poto.yaml, ../variants/gbs.yaml]
OUTPUT_DIR: output/mini/gbs
