_BASE_: [faster_rcnn.yaml, ../variants/f2.yaml]
OUTPUT_DIR: output/mini/f2
