_BASE_: [base.yaml, ../variants/faster_rcnn.yaml]
OUTPUT_DIR: output/mini/faster_rcnn
