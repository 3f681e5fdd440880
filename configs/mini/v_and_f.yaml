_BASE_: [faster_rcnn.yaml, ../variants/v_and_f.yaml]
OUTPUT_DIR: output/mini/v_and_f
