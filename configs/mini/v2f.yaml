_BASE_: [faster_rcnn.yaml, ../variants/v2f.yaml]
OUTPUT_DIR: output/mini/v2f
